"""Checks on new data: a small profile of a table, and how a later table differs from it."""
