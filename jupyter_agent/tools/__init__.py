"""The tools, and the dispatcher through which every call passes."""
