"""The former name of `jupyter_agent.rendering`."""

import sys
from importlib import import_module

for name in ("block", "code", "documents", "parts", "prose", "requests", "tables"):
    sys.modules[f"{__name__}.{name}"] = import_module(f"jupyter_agent.rendering.{name}")
sys.modules[__name__] = import_module("jupyter_agent.rendering")
