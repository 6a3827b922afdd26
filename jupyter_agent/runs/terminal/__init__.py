"""Shells in a template: one for a single command, or a persistent one that a person can share."""
