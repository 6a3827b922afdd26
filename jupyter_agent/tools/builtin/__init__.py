"""One module for each resource. The registry offers every tool that it finds here."""
