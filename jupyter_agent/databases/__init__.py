"""Reading from databases: finding them, keeping queries read-only, and getting exact rows."""
