"""Results to hand over: what is stale, where a file came from, reports and archives."""
