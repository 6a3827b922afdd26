"""A credential that is given as a parameter stays out of git, pages and archives."""

import json
import shutil

import pytest

from jupyter_agent.project.nodes import KEPT_OUT, nodes
from support.analyses import text_of
from support.reports import command, entries, exported

SECRET = "hunter2-Xq81"
TELL = 'echo "using $PARAM_{0}"; echo "$PARAM_{0}" > output/told.txt'


@pytest.mark.parametrize(
    ("name", "given"),
    [("word", "@var:token"), ("pw", SECRET), ("word", "@var:from_the_environment")],
)
def test_an_export_from_another_shell_lacks_it(study, root, monkeypatch, name, given):
    study.variables |= {"token": SECRET, "from_the_environment": SECRET}
    with monkeypatch.context() as patch:
        if "environment" in given:
            patch.setenv("DB_PASSWORD", SECRET)
        ran = study.node(TELL.format(name.upper()), {"name": name}, values={name: given})
    assert text_of(ran) == f"{SECRET}\n"
    study.report("Mass", "s")
    page = exported(root)[0]
    assert (SECRET in page, "[redacted]" in page) == (False, True)
    assert "a credential is in: s/told.txt" in command("export", "@report:mass", "-o", "out.zip")
    assert not [name for name, held in entries("out.zip").items() if SECRET.encode() in held]


def test_a_short_password_is_not_among_the_parameters_of_an_export(study, root):
    study.node("echo 1 > output/n.txt", {"name": "pw"}, values={"pw": "Zq7!x"})
    study.report("Mass", "s")
    command("export", "@report:mass", "-o", "out.zip")
    assert not [name for name, held in entries("out.zip").items() if b"Zq7!x" in held]


def test_it_stays_out_of_node_json_and_still_serves_the_next_run(study, root, monkeypatch):
    inputs = [{"name": name, "default": "x"} for name in ("pw", "word", "key")]
    study.script(TELL.format("PW"), *inputs)
    manifest = root / "analysis/nodes/s/node.json"
    with monkeypatch.context() as patch:
        patch.setenv("API_TOKEN", "from-the-environment")
        command("run", "s", "pw=SECRET", "word=from-the-environment", "key=customer_id")
    assert "customer_id" in manifest.read_text()
    assert (study.run()["cached"], study.stale()) == (True, {})
    command("run", "s", "key=other")
    assert text_of(study.run()) == "SECRET\n"
    saved = manifest.read_text()
    assert ("SECRET" in saved, "from-the" in saved, saved.count(KEPT_OUT)) == (False, False, 2)

    [private] = root.glob(".jupyter-agent/credentials-*")
    shutil.rmtree(private)  # as in a clone
    assert "Give it again, as in `pw=...`" in study.run()["error"]


def test_it_stays_out_of_the_nodes_of_a_workflow(study, root):
    study.script(TELL.format("PW"), {"name": "pw"})
    step = {"id": "tell", "script_id": "s", "with": {"pw": {"input": "pw"}}}
    saved = study.call("save_workflow", name="w", inputs=[{"name": "pw"}], steps=[step])
    assert "error" not in saved, saved
    command("run", "@workflow:w", f"pw={SECRET}")
    [manifest] = root.glob("analysis/nodes/*/node.json")
    assert SECRET not in manifest.read_text()
    assert manifest.with_name("output").joinpath("told.txt").read_text() == f"{SECRET}\n"
    assert study.stale() == {}


def test_a_password_of_digits_stays_out_of_git_and_a_count_does_not(study):
    values = {"db_password": 73915582, "min_password_length": 12}
    inputs = [{"name": name, "type": "integer"} for name in values]
    ran = study.node('echo "$PARAM_DB_PASSWORD" | wc -c > output/n.txt', *inputs, values=values)
    saved = nodes(study.project).path("s").joinpath("node.json").read_text()
    assert json.loads(saved)["request_param"] == values | {"db_password": KEPT_OUT}
    assert text_of(ran) == text_of(study.run(force=True)) == "9\n"
