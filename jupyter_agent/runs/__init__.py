"""Runs: the supervisor and its queue, the cache, workflows, and the runtimes under them."""
