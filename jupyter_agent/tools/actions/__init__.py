"""Actions that tools share with magics, commands and replays. Each is a plan and its work."""
