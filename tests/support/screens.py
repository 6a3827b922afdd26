"""A notebook's cells, for a test that has no kernel."""

from jupyter_agent.tools.screen import Screen, ScreenCell


def screen_of(sources, error=None, printed=""):
    """Cells `c0`, `c1` and so on. The last has printed this and then failed with this."""
    outputs = [{"output_type": "stream", "text": printed}] if printed else []
    if error:
        name = type(error).__name__
        outputs.append(
            {"output_type": "error", "ename": name, "evalue": str(error), "traceback": []}
        )
    cells = [
        ScreenCell(f"c{n}", source, count=n + 1, outputs=outputs * (n == len(sources) - 1))
        for n, source in enumerate(sources)
    ]
    return Screen(cells)
