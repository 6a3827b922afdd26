"""Actions, each a plan and its work, that tools share with magics, commands and replays."""
