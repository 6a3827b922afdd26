"""Reading from databases: finding them, holding a query to reading, and getting exact rows."""
