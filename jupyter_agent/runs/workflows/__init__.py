"""Running workflows. A driver submits each step's nodes when their inputs are there."""
