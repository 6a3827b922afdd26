"""A project on disk: its settings, files, scripts, nodes and database."""
