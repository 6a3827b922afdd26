"""Saving a finished turn, and doing its work again with no model."""
