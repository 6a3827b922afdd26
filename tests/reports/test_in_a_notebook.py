import re

import pytest

from jupyter_agent.testing import Call, ScriptedModel
from support.kernels import Kernel
from support.reports import BIRDS

PATH = "analysis/reports/mass/output.md"


@pytest.mark.slow
def test_a_report_is_written_checked_shown_and_followed_to_its_raw_input(chain, root, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")
    chain.report("Mass", "heaviest")

    def write(request):
        embeds = re.findall(r"!\[heaviest/.*?\]\(.*?\)", request.results[0]["context"])
        text = "\n\n".join(["It weighed 5,076 g, or 35.4% more.", *embeds])
        return Call("write_file", path=PATH, content=text)

    script = (Call("get_report_context", report_id="@report:mass"), write, "Written.")
    with ScriptedModel(*script) as model, Kernel(root, model.environ) as kernel:

        def run(code):
            return kernel.run(code, person=False)

        unwritten = run("%agent_show @report:mass").text
        assert "Gentoo" in unwritten and "%agent write @report:mass" in unwritten
        run("%agent write @report:mass")
        assert (
            "No result of this report holds: 35.4%." in model.requests[-1].results[0]["warnings"][0]
        )

        shown = run("%agent_show @report:mass")
        assert re.search(r"<mark[^>]*>35.4%<", shown.html)
        assert re.search(
            r'href="analysis/nodes/heaviest/runs/[^"]+/top.csv"[^>]*>5,076<', shown.html
        )
        assert "data:image/png" in shown.html and ">Gentoo</td>" in shown.html
        assert "marked number: 35.4%" in shown.text and "Gentoo" in shown.text
        hint = re.search("`(%agent_export .*)`", shown.text)[1]
        assert 'href="mass.html"' in run(hint).html
        assert "It weighed 5,076 g" in (root / "mass.html").read_text()
        assert "Nothing is stale" in run("%agent_show").text

        def lineage():
            cell = run("%agent_show @file:analysis/nodes/count/output/n.txt")
            return cell.text.partition("Where it came from")[2]

        order = ["✓ count", "✓ heaviest", "top = 1", "✓ clean", "raw input", "unchanged"]
        assert sorted(order, key=lineage().index) == order and "sites" not in lineage()
        assert "Where it came from" not in run("%agent_show @file:data/birds.csv").text

        chain.write("data/birds.csv", f"{BIRDS}Emperor,23000\n")
        assert "This is stale" in lineage() and "changed since" in lineage()
        assert "`Heaviest` is stale" in run("%agent_show @report:mass").text
        status = run("%agent_show").text
        assert "Stale report `mass`" in status and "`clean`: input `data` changed" in status
        assert "%agent_run @analysis_node:ID" in status

        for node in ("clean", "heaviest", "count"):
            chain.run(node)
        for line in ("%agent_show", "%agent_show @report:mass"):
            assert "%agent --fresh write @report:mass" in run(line).text
