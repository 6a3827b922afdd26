"""What a cell shows of an answer that has placeholders."""

import re

import pytest

from jupyter_agent.testing import Call, ScriptedModel
from support.kernels import Kernel

GLUE = """echo '{"total": 1200, "best": "[a](http://127.0.0.1:9/) *b*"}' > output/values.json"""
ANSWER = "{# fixed #}\n## Sales\n\n" + "{{ best }} took {{ total | number }} in all. " * 12


@pytest.mark.slow
def test_no_frame_has_a_tag_or_a_values_markup_and_each_value_links_to_its_run(root):
    script = (
        Call("create_script", name="sales", script_type="shell", content=GLUE),
        Call("create_script_analysis", script_id="sales"),
        ANSWER,
    )
    grants = {"JUPYTER_AGENT_ALLOW": "write,analysis_node,unisolated"}
    with (
        ScriptedModel(*script, delay=0.01) as model,
        Kernel(root, model.environ | grants) as kernel,
    ):
        cell = kernel.run("%agent sum it up")
    pages = (frame.get("text/html", "").rpartition("</style>")[2] for frame in cell.frames)
    frames = [page for page in pages if "<h2>Sales" in page]
    assert len({page.count("1,200") for page in frames}) > 1
    assert not any(re.search(r'\{[{%#]|<em>|href="http', page) for page in frames)
    assert len(re.findall(r'href="analysis/nodes/sales/runs/[^"]+"[^>]*>1,200<', cell.html)) == 12
