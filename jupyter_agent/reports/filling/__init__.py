"""Answers and reports as Jinja templates, filled with the values that runs glued."""
