"""The model's side of a conversation: the loop, its prompts and its records."""
