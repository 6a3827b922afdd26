import json
import shutil

import pytest

from jupyter_agent.project.files import Files
from jupyter_agent.runs import records
from support.reports import BIRDS, COUNT, Study, command
from support.workflows import COUNT_STEP, FILES, TOTAL_STEP, make_yearly


def test_an_edited_input_marks_exactly_what_is_downstream_and_running_clears_it(chain):
    chain.report("Mass", "count")
    chain.report("Top", items=[{"name": "T", "file_id": "analysis/nodes/heaviest/output/top.csv"}])
    chain.report("Places", "sites")
    assert chain.stale() == chain.stale("stale_reports") == {}
    assert "Nothing is stale." in command("status", "--check")

    chain.write("data/birds.csv", f"{BIRDS}Emperor,23000\n")
    assert chain.stale() == {
        "clean": "input `data` changed",
        "heaviest": "it takes an output of `clean`, which is stale",
        "count": "it takes an output of `heaviest`, which is stale",
    }
    assert chain.get("count")["stale_reason"] == chain.stale()["count"]
    assert chain.stale("stale_reports").keys() == {"mass", "top"}
    printed = command("status", "--check", exits=1)
    assert "input `data` changed" in printed and "stale report" in printed
    assert "sites" not in printed

    chain.run("clean")
    assert chain.stale().keys() == {"heaviest", "count"}
    chain.run("heaviest")
    chain.run("count")
    assert chain.stale() == chain.stale("stale_reports") == {}
    status = json.loads(command("status", "--json"))
    assert (status["runs"]["success"], status["nodes"]) == (7, {"success": 4})
    assert any(each["is_default"] and each["usable"] for each in status["runtimes"])


def test_a_run_with_the_same_outputs_clears_what_follows(chain):
    chain.write("data/birds.csv", f"{BIRDS}Emperor,\n")
    assert len(chain.stale()) == 3
    chain.run("clean")
    assert chain.stale() == {}


def test_touching_a_file_changes_nothing(chain):
    chain.write("data/birds.csv", BIRDS)
    assert chain.stale() == {}


def test_each_cause_is_named_and_none_hides_another(chain, root):
    chain.write("analysis/scripts/count/main.sh", f"{COUNT} # edited")
    chain.update("heaviest", run=False, data="analysis/nodes/clean/output/rows.csv", top=2)
    (root / "data/sites.csv").unlink()
    (root / "analysis/nodes/clean/output/rows.csv").write_text("edited")
    stale = chain.stale()
    assert stale["count"] == "script file `main.sh` changed"
    assert "input `top` changed" in stale["heaviest"]
    assert stale["sites"] == "`data/sites.csv`, of input `data`, is gone"
    assert stale["clean"] == "output `rows.csv` was edited"

    chain.report("Mass", "count")
    chain.write("analysis/reports/mass/report.json", "{")
    next(root.glob("analysis/nodes/clean/runs/*/run.json")).write_text("{")
    shutil.rmtree(root / "analysis/scripts/count")
    assert chain.stale().keys() == stale.keys()
    assert "There is no script `count`" in chain.stale()["count"]
    assert "cannot be read" in chain.stale("stale_reports")["mass"]


def test_a_node_that_names_one_run_does_not_follow_its_maker(chain):
    first = chain.get("clean")["outputs"][0]["file_id"]
    chain.write("data/birds.csv", f"{BIRDS}Emperor,23000\n")
    chain.run("clean")
    chain.step("pinned", COUNT, first)
    chain.write("data/birds.csv", "species,mass\n")
    assert "clean" in chain.stale() and "pinned" not in chain.stale()


def test_nodes_that_take_each_other_are_no_trap(chain):
    chain.update("clean", data="analysis/nodes/count/output/n.txt")
    assert chain.stale().keys() == {"clean", "heaviest", "count"}


@pytest.mark.slow
def test_a_changed_image_is_a_reason(request, study, docker_engine, tiny_image, python_image):
    name = f"ja-test:moving-{study.root.parent.name[-8:].lower()}"
    request.addfinalizer(lambda: docker_engine.images.remove(name))
    docker_engine.images.get(tiny_image).tag(name)
    study.configure(f'[templates.box]\nruntime = "docker"\nimage = "{name}"\ndefault = true')
    study.node("true")
    assert study.stale() == {}
    docker_engine.images.get(python_image).tag(name)
    assert Study(study.root).stale() == {"s": "the image changed"}


def test_a_workflow_is_followed_through_its_nodes_its_pattern_and_its_definition(request, root):
    yearly, study = make_yearly(request, root), Study(root)
    yearly.data(2)
    assert yearly.go("data/*.csv")["success"]
    study.report("Years", items=[{"name": "All", "workflow_id": "yearly"}])

    def stale_until_run(*node_ids, workflow):
        assert study.stale().keys() == {f"yearly.{each}" for each in node_ids}
        assert study.stale("stale_workflows").get("yearly") == workflow
        assert study.stale("stale_reports").keys() == {"years"}
        reason = workflow or "in `yearly.count.y1`, input `data` changed"
        assert yearly.state()["stale_reason"] == reason
        assert yearly.go("data/*.csv")["success"]
        assert "stale" not in yearly.state()
        assert "Nothing is stale." in command("status", "--check")

    yearly.write("data/y1.csv", "year\nrow\nrow\n")
    stale_until_run("count.y1", "total", workflow=None)
    yearly.write("data/y2.csv", "year\n")
    stale_until_run("total", workflow="step `count` has other items now")
    (root / "data/y0.csv").unlink()
    stale_until_run("count.y0", "total", workflow="step `count` has other items now")
    yearly.save(COUNT_STEP | {"with": {"data": {"input": "files"}}}, TOTAL_STEP, inputs=[FILES])
    stale_until_run("count.y1", "count.y2", "total", workflow="it was changed after its last run")


def test_a_cell_of_a_sample_sheet_marks_its_own_row(request, root):
    yearly = make_yearly(request, root)
    yearly.data(2)
    yearly.write("sheet.csv", "name,file,skip\na,data/y0.csv,0\nb,data/y1.csv,0\n")
    bound = {"data": {"column": "file"}, "skip": {"column": "skip"}}
    step = COUNT_STEP | {"each": "sheet", "with": bound}
    yearly.save(step, TOTAL_STEP, inputs=[{"name": "sheet", "type": "table"}])
    assert yearly.go(sheet="sheet.csv")["success"]
    assert Study(root).stale() == {}
    yearly.write("sheet.csv", "name,file,skip\na,data/y0.csv,0\nb,data/y1.csv,1\n")
    assert Study(root).stale() == {
        "yearly.count.b": "its workflow now gives it another `skip`",
        "yearly.total": "it takes an output of `yearly.count.b`, which is stale",
    }


@pytest.mark.slow
def test_the_list_has_pages_and_the_work_is_linear(study, root, monkeypatch):
    study.write("raw.txt", "1\n")
    study.step("n0", COUNT, "raw.txt")
    for number in range(1, 24):
        values = {"data": f"analysis/nodes/n{number - 1}/output/n.txt"}
        study.call(
            "create_script_analysis", script_id="n0", node_name=f"n{number}", request_param=values
        )
        study.report(f"r{number}", f"n{number}")
    (root / "raw.txt").unlink()
    loaded, load_run = [], records.load_run
    monkeypatch.setattr(records, "load_run", lambda *at: loaded.append(at) or load_run(*at))
    monkeypatch.setattr(Files, "walk", _only_scripts(Files.walk))
    first = study.call("project_status")
    assert len(loaded) <= 2 * 24
    second = study.call("project_status", page=2)
    assert (first["total"], len(first["stale"]), first["next_page"]) == (24, 20, 2)
    assert (len(second["stale"]), len(second["stale_reports"])) == (4, 3)
    assert "next_page" not in second
    assert command("status").count("stale node") == 24


def _only_scripts(walk):
    def checked(files, folder):
        assert "scripts" in folder.parts, "the status must not look through the project's files"
        return walk(files, folder)

    return checked
