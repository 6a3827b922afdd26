"""Plotly and Altair charts, with no network: in JupyterLab, and in an exported page."""

import http.server
import threading

import pytest
from playwright.sync_api import expect

from support.commands import cli

pytestmark = pytest.mark.slow

CHARTS = """%%script --name charts -i birds=@file:data/penguins.csv
import altair as alt
import plotly.express as px

counts = birds.species.replace("Gentoo", "</script>").value_counts().reset_index()
px.bar(counts, x="species", y="count").show()
alt.Chart(counts).mark_bar().encode(x="count", y="species")
"""


def inside(page, number):
    return page.frame_locator("iframe.ja-chart").nth(number).frame_locator("iframe")


def assert_drawn(page):
    expect(inside(page, 0).locator(".trace.bars .point")).to_have_count(3)
    expect(inside(page, 1).locator("#vis canvas, #vis svg.marks")).to_be_visible()


@pytest.fixture
def listener():
    """A server on loopback, and the paths that it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_charts_are_drawn_in_a_frame_with_no_rights_and_no_network(lab, root, listener):
    lab.notebook(lab.path, CHARTS, "print('end')").run_all()
    assert_drawn(lab.page)
    lab.screenshots("charts")

    address, asked = listener
    outcomes = (
        inside(lab.page, 0)
        .locator("body")
        .evaluate(
            """async (_, address) => {
            const outcome = attempt => Promise.resolve().then(attempt).then(() => 'ok', () => 'no');
            const image = () => Object.assign(new Image(), {src: `${address}/image`}).decode();
            const attempts = [
                () => top.jupyterapp, () => document.cookie, () => fetch(address), image
            ];
            return Promise.all(attempts.map(outcome));
        }""",
            address,
        )
    )
    assert outcomes == ["no"] * 4
    with lab.page.expect_console_message(lambda said: "frame-src" in said.text):
        inside(lab.page, 0).locator("body").evaluate("(_, to) => { location = to }", address)
    assert asked == []

    exported = cli("export", "@analysis_node:charts", "-o", "charts.html", cwd=root)
    assert exported.returncode == 0, exported.stderr
    lab.page.goto((root / "charts.html").as_uri())
    assert_drawn(lab.page)
