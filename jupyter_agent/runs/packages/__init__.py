"""Packages on request: resolved with uv, and installed in a layer over a script's template."""
