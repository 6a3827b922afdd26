"""Workflows in a real kernel."""

import base64
import re
from xml.etree import ElementTree

import pytest

from support.analyses import text_of
from support.kernels import Kernel
from support.waiting import eventually
from support.workflows import COUNT_STEP, TOTAL_STEP

RUN = "%agent_run @workflow:yearly files=data/*.csv"


def drawn(html):
    """The words in the drawing."""
    [svg, _bar] = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", html)
    return list(ElementTree.fromstring(base64.b64decode(svg)).itertext())


def test_the_graph_and_the_bar_follow_a_run_and_stay_in_the_notebook(yearly):
    yearly.save(COUNT_STEP, TOTAL_STEP | {"id": "<b>all"})
    yearly.data(3, y2="hold")

    def half_done(cell):
        return any('alt="50% done"' in e.get("text/html", "") for e in cell.frames)

    with Kernel(yearly.root) as kernel:
        cell = kernel.run(RUN, interrupt_when=half_done, fails=True)
        assert yearly.state()["status"] == "cancelled"
        assert "2 ran, 1 skipped" in drawn(cell.html)
        yearly.data(3, y1="hold", y2="bad")  # a failure shows while the rest still runs
        kernel.run(RUN, interrupt_when=lambda cell: "cannot count" in cell.text, fails=True)
        yearly.data(3, y2="bad")
        cell = kernel.run(RUN, fails=True)
        assert drawn(cell.html) == ["✗ count", "2 cached, 1 failed", "– <b>all", "skipped"]
        assert "cannot count this one" in cell.text
        assert "<b>all" not in cell.html
        yearly.data(3)
        cell = kernel.run(f"{RUN} --into result")
        assert "4 nodes: 2 ran, 2 cached" in cell.text
        assert "total.txt" in kernel.value("result.files")
        assert drawn(kernel.run("%agent_show @workflow:yearly").html) == drawn(cell.html)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["", "--force"])
def test_a_workflow_goes_on_when_its_kernel_is_restarted(yearly, flag):
    yearly.data(2, y1="hold")
    with Kernel(yearly.root) as kernel:
        kernel.client.execute(f"{RUN} {flag}")
        yearly.began(node="yearly.count.y1")
        kernel.manager.restart_kernel()
    yearly.release("yearly.count.y1")
    eventually(lambda: yearly.state()["status"] != "running")
    assert text_of(yearly.state()) == "0 1 "
    assert yearly.all_starts() == {"count.y0": 1, "count.y1": 1, "total": 1}
