"""What the agent knows beyond one conversation: skills and memories."""
