"""A workflow drawn: its steps with their states, a progress bar, and the nodes that failed."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from jupyter_agent.guard.plan import Preview
from jupyter_agent.project.references import Reference
from jupyter_agent.rendering.block import Block, plain, render
from jupyter_agent.rendering.code import log_text
from jupyter_agent.rendering.parts import quiet_block, step_block
from jupyter_agent.runs.workflows.record import ENDINGS
from jupyter_agent.wording import counted, screen_width, shortened

Step = Mapping[str, Any]

MOST_FAILED = 5
LOG_LINES = 12
HEIGHT, ROW, GAP, MARGIN = 46, 60, 44, 12
BAR_WIDTH, BAR_HEIGHT = 240, 8
LONGEST_NAME = 28
# The drawing is an image, since a notebook that is not trusted, and GitHub, drop inline SVG. So it
# cannot follow the theme: these colours carry white text, and stand out on a light or dark ground.
_LOOKS = {
    "not_run": ("○", "#69707a"),
    "waiting": ("○", "#69707a"),
    "queued": ("◔", "#4a6d99"),
    "running": ("●", "#1668c4"),
    "ran": ("✓", "#2b7a34"),
    "cached": ("✓", "#3d7669"),
    "failed": ("✗", "#c22f2f"),
    "skipped": ("–", "#69707a"),
    "stopped": ("■", "#69707a"),
}
_ORDER = ("ran", "cached", "failed", "skipped", "running", "queued", "waiting")
_SVG = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" '
    'font-family="system-ui,sans-serif">{2}</svg>'
)
_BOX = Markup(
    '<g transform="translate({x},{y})" fill="#fff">{stack}'
    '<rect width="{width}" height="{height}" rx="6" fill="{colour}"/>'
    '<text x="11" y="20" font-size="13" font-weight="600">{title}</text>'
    '<text x="11" y="36" font-size="11.5">{detail}</text></g>'
)
_STACK = Markup('<rect x="4" y="4" width="{0}" height="{1}" rx="6" fill="{2}" opacity=".4"/>')
_ARROW = Markup(
    '<path d="{0}" fill="none" stroke="#8a9099" stroke-width="1.5"/>'
    '<path d="M{1} {2}l-7 -4v8z" fill="#8a9099"/>'
)
_PART = Markup('<rect x="{0:.1f}" width="{1:.1f}" height="100%" fill="{2}" opacity="{3}"/>')
_IMAGE = Markup(
    '<img src="data:image/svg+xml;base64,{0}" width="{1}" height="{2}" alt="{3}" '
    'style="max-width:none;margin:0;vertical-align:middle;border-radius:4px">'
)
_FIGURE = Markup('<div class="ja-scroll" style="margin:6px 0">{0}</div>')
_BAR = Markup('<div>{0} <small style="margin-left:6px">{1}</small></div>')


def workflow_blocks(found: Mapping[str, Any]) -> list[Block]:
    """Return the blocks for a workflow's result or progress, or none for any other result."""
    steps = found.get("steps")
    if "workflow_id" not in found or not isinstance(steps, list):
        return []
    held = dict.fromkeys(step["message"] for step in steps if "message" in step)
    failed = found.get("failed", [])
    more = sum(step["counts"].get("failed", 0) for step in steps) - MOST_FAILED if failed else 0
    was_left = found.get("status") in ("running", "timeout") and "message" in found
    follow = f"To follow it: %agent_show {Reference('workflow', found['workflow_id'])}"
    return [
        _drawing(steps),
        *([_bar(steps)] if any(step["counts"] for step in steps) else []),
        *map(quiet_block, held),
        *(_failure(each, with_log=not place) for place, each in enumerate(failed[:MOST_FAILED])),
        *([quiet_block(f"and {more:,} more")] if more > 0 else []),
        *([quiet_block(follow)] if was_left else []),
    ]


def _drawing(steps: Sequence[Step]) -> Block:
    by_id = {step["id"]: step for step in steps}
    columns = _columns(by_id)
    height = max(map(len, columns)) * ROW - (ROW - HEIGHT) + 4
    places: dict[tuple[str, int], tuple[float, float, float]] = {}  # left, right and middle
    boxes, left = [], 0.0
    for depth, column in enumerate(columns):
        width = max(_width(by_id[name]) for name, is_box in column if is_box)
        top = (height - 4 - (len(column) * ROW - (ROW - HEIGHT))) / 2
        for row, (name, is_box) in enumerate(column):
            places[name, depth] = (left, left + width, top + row * ROW + HEIGHT / 2)
            if is_box:
                boxes.append(_box(by_id[name], left, top + row * ROW, width))
        left += width + GAP
    depths = {name: d for d, column in enumerate(columns) for name, is_box in column if is_box}
    arrows = [
        _arrow([places[need, d] for d in range(depths[need], depth)], places[name, depth])
        for name, depth in depths.items()
        for need in by_id[name]["needs"]
        if depths.get(need, depth) < depth
    ]
    twin = "\n".join(map(_line, steps))
    image = _image([*arrows, *boxes], round(left - GAP + 5), height, twin)
    return render("prose", twin, body=_FIGURE.format(image))


def _image(shapes: Sequence[Markup], width: int, height: int, alt: str) -> Markup:
    svg = plain(_SVG.format(width, height, Markup().join(shapes)))
    return _IMAGE.format(base64.b64encode(svg.encode()).decode(), width, height, alt)


def _columns(steps: Mapping[str, Step]) -> list[list[tuple[str, bool]]]:
    """Arrange the steps in columns by dependency. An arrow that crosses a column takes a row."""
    columns: list[list[tuple[str, bool]]] = []
    left = dict(steps)
    while left:
        due = [name for name, step in left.items() if not left.keys() & step["needs"]]
        due = due or list(left)  # a cycle, in a file that was edited by hand
        left = {name: step for name, step in left.items() if name not in due}
        before = [name for name, _ in columns[-1]] if columns else []
        passing = [name for name in before if any(name in e["needs"] for e in left.values())]
        # Each item is placed level with its sources, so that few arrows cross.
        levels = {(name, False): float(before.index(name)) for name in passing}
        for name in due:
            rows = [row for row, each in enumerate(before) if each in steps[name]["needs"]]
            levels[name, True] = sum(rows) / max(len(rows), 1) - 0.1
        columns.append(sorted(levels, key=levels.__getitem__))
    return columns


def _box(step: Step, x: float, y: float, width: int) -> Markup:
    colour = _LOOKS[step["state"]][1]
    is_many = sum(step["counts"].values()) > 1 or step.get("each")
    stack = _STACK.format(width, HEIGHT, colour) if is_many else ""
    words = {"title": _title(step), "detail": _detail(step)}
    return _BOX.format(x=x, y=y, width=width, height=HEIGHT, colour=colour, stack=stack, **words)


def _arrow(way: Sequence[tuple[float, float, float]], end: tuple[float, float, float]) -> Markup:
    _, x, y = way[0]
    path = f"M{x} {y}"
    for left, right, middle in (*way[1:], (end[0] - 7, end[0] - 7, end[2])):
        bend = (x + left) / 2
        path += f"C{bend} {y} {bend} {middle} {left} {middle}H{right}"
        x, y = right, middle
    return _ARROW.format(path, end[0], end[2])


def _width(step: Step) -> int:
    """Estimate a box's width generously, since an image cannot measure its text."""
    return round(max(screen_width(_title(step)) * 8.4, len(_detail(step)) * 6.5, 96)) + 2 * MARGIN


def _title(step: Step) -> str:
    name = shortened(step["id"], LONGEST_NAME)
    return f"{_LOOKS[step['state']][0]} {name}"


def _detail(step: Step) -> str:
    """Return a box's second line. Its length is steady during a run, so the drawing keeps still."""
    counts, state = step["counts"], step["state"]
    total, done = sum(counts.values()), sum(counts.get(each, 0) for each in ENDINGS)
    if total <= 1:
        return str(state.replace("_", " "))
    if done < total:
        failed = f", {counts['failed']:,} failed" if "failed" in counts else ""
        return f"{done:,} of {total:,} done{failed}"
    return _listed(counts)


def _line(step: Step) -> str:
    after = f" (after {', '.join(step['needs'])})" if step["needs"] else ""
    return f"{_LOOKS[step['state']][0]} {step['id']}{after}: {_detail(step)}"


def _bar(steps: Sequence[Step]) -> Block:
    counts: Counter[str] = sum((Counter(step["counts"]) for step in steps), Counter())
    total, done = counts.total(), sum(counts[state] for state in ENDINGS)
    extent = counted(total, "node") if done == total else f"{done:,} of {counted(total, 'node')}"
    text = f"{extent}: {_listed(counts)}"
    # One failure among thousands must still show.
    shares = {state: max(counts[state], total / 80) for state in _ORDER if counts[state]}
    parts, left, scale = [], 0.0, BAR_WIDTH / sum(shares.values())
    for state, share in shares.items():
        opacity = 0.3 if state in ("queued", "waiting") else 1
        parts.append(_PART.format(left, share * scale, _LOOKS[state][1], opacity))
        left += share * scale
    image = _image(parts, BAR_WIDTH, BAR_HEIGHT, f"{100 * done // total}% done")
    return render("prose", text, body=_BAR.format(image, text))


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in _ORDER if counts.get(state))


def _failure(node: Mapping[str, Any], *, with_log: bool) -> Block:
    log = [Preview("", log_text(node["log"], LOG_LINES))] if node.get("log") else []
    return step_block(
        "stopped" if node["status"] == "cancelled" else "failed",
        node["analysis_node_id"],
        [node.get("error", "")],
        shown=log if with_log else [],
        folded=[] if with_log else log,
    )
