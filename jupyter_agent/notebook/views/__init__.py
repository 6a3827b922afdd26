"""What each thing looks like in a cell. A view removes credentials from whatever it reads."""
