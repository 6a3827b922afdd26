"""Doing a turn's work again with no model: `find`, `record`, `run_again`, `compare`, `answer`."""
