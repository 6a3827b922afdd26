"""Decisions on what a call may do, and the record of them."""
