"""The tools, and the one door through which every call goes."""
