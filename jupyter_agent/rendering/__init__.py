"""Static HTML with a plain-text twin. Nothing here touches a kernel, a file or the network."""

from jupyter_agent.rendering.block import Block, Link, stylesheet

__all__ = ["Block", "Link", "stylesheet"]
