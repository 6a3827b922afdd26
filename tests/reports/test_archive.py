"""Making an archive, and running it again."""

import hashlib
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import psutil
import pytest

from jupyter_agent.errors import Denied
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.reports.archive.reading import open_archive
from jupyter_agent.reports.archive.zipping import Zipper
from jupyter_agent.tools.actions.rerun import rerun_archive
from jupyter_agent.tools.actions.typed import run_cell
from support.commands import COMMAND, cli
from support.launches import eventually
from support.people import Typist
from support.reports import BIRDS, COUNT, DATA, command, entries, resealed, verdicts
from support.workflows import make_yearly

KEY = "sk-ant-api03-" + "a1B2c3D4" * 5


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where a rerun's project goes. Nothing may stay there."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.glob("jupyter-agent-*")) == []


@pytest.fixture
def granted(monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node,unisolated")


def again(reference, *options, exits=0):
    command("export", reference, "-o", "out.zip")
    return command("verify", "out.zip", "--rerun", *options, exits=exits)


def test_an_archive_passes_in_another_folder_after_the_first_is_deleted(
    chain, root, tmp_path, monkeypatch, granted
):
    chain.report("Mass", "count")
    chain.text("![Top](../../nodes/heaviest/output/top.csv)")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    fingerprint = command("export", "@report:mass", "-o", elsewhere / "out.zip").splitlines()[-1]
    held = entries(elsewhere / "out.zip")
    assert held["inputs/data/birds.csv"] == BIRDS.encode()
    assert held["steps/heaviest/command.log"] == b"ranked them\n"
    assert held["report.md"] == b"![Top](steps/heaviest/output/top.csv)"
    assert b"grep -v" in held["scripts/clean/main.sh"] and b"<h1>Mass" in held["report.html"]
    assert json.loads(held["jupyter-agent.json"])["steps"][1]["values"] == {"top": 1}
    assert not any(b"sites" in each or bytes(root) in each for each in held.values())

    monkeypatch.chdir(elsewhere)
    shutil.rmtree(root)
    done = cli("verify", "out.zip", "--rerun", JUPYTER_AGENT_HOME=str(tmp_path / "other"))
    assert done.returncode == 0, done.stderr
    assert fingerprint in done.stdout
    made = ["clean/rows.csv", "heaviest/plot.png", "heaviest/top.csv", "count/n.txt"]
    assert verdicts(done.stdout) == dict.fromkeys(made, "identical")


def test_random_output_is_different_and_only_where_it_arises(study, granted, tmp_path):
    random = "od -An -N16 -tx1 /dev/urandom | tr -d ' '"
    study.node(f"{random} > output/r.txt; touch output/same output/$({random})", name="dice")
    study.step("copy", 'cp "$PARAM_DATA" output/', "analysis/nodes/dice/output/r.txt")
    found = verdicts(again("copy", "--keep", tmp_path / "kept", exits=1))
    assert found.pop("dice/r.txt") == "different"
    assert found.pop("dice/same") == found.pop("copy/r.txt") == "identical"
    assert sorted(found.values()) == ["missing", "new"]
    [first] = tmp_path.glob("kept/archive-*/steps/dice/output/r.txt")
    assert first.read_text() != (tmp_path / "kept/analysis/nodes/dice/output/r.txt").read_text()
    printed = command("verify", "out.zip", "--rerun", "--keep", tmp_path / "kept", exits=1)
    assert "not an empty folder" in printed


def test_a_command_is_archived_without_what_it_read(study, granted):
    study.write("a.txt", "1")
    study.call("create_agent_analysis", name="c", command='cat "$PROJECT_DIR/a.txt" > output/a')
    assert "declares no inputs" in command("export", "c", "-o", "out.zip")
    printed = command("verify", "out.zip", "--rerun", exits=1)
    assert "No such file" in printed and "1 step did not succeed" in printed


def test_every_kind_of_input_comes_back(study, home, tmp_path, granted):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/ref.txt").write_text("from a data root\n")
    (home / "jupyter-agent.toml").write_text(f'[data_roots]\nlab = "{tmp_path}/shared"\n')
    study.configure('[specs.s]\nvariables = { GREETING = "hello" }')
    for name in ("tree/a", "tree/deep/b é", "tree/.zattrs", "tree2", "g.fa", "g.fa.fai"):
        study.write(name, f"in {name}\n")
    study.write("odd.csv", "id;mass\n7;1\n8;2\n")
    study.call("create_dataset", name="d")
    study.call("add_file_to_dataset", dataset_id="d", path="g.fa", is_prefix=True)
    frame = pd.DataFrame({"n": [1.5, None]}, index=pd.Index(["x", "y"], name="k"))
    study.variables |= {"frame": frame, "cut": "@var:stays text"}
    code = """{
        cat "$PARAM_TABLE" "$PARAM_FRAME" "$PARAM_INDEX"*
        echo "$PARAM_TABLE_AMOUNT $PARAM_CUT $GREETING [$PARAM_NONE]"; grep '"id"' params.json
        while read -r each; do grep -rh . "$each" | sort; done <<< "$PARAM_MANY"
    } > output/all.txt"""
    inputs = [
        {"name": "table", "type": "table", "columns": [{"name": "amount"}]},
        {"name": "frame", "type": "table"},
        {"name": "index", "type": "file"},
        {"name": "many", "type": "file", "multiple": True},
        {"name": "none", "type": "file", "required": False},
        {"name": "cut"},
    ]
    values = {
        "table": {"file": "odd.csv", "amount": "column_2", "options": {"header": False}},
        "frame": "@var:frame",
        "index": "g.fa",
        "many": ["tree", "tree2", "lab:ref.txt"],
        "cut": "@var:cut",
    }
    made = study.node(code, *inputs, values=values, spec="s")
    assert made["success"], made
    text = Path(made["outputs"][0]["path"]).read_text()
    for each in ('"x",1.5', "g.fa.fai", ".zattrs", "data root", "hello"):
        assert each in text
    warnings = re.findall("Warning: (.*?):", command("export", "s", "-o", "out.zip"))
    assert warnings == ["Input `table`"] * 2, "only the reader's, of the header among the data"
    (home / "jupyter-agent.toml").unlink()
    assert verdicts(command("verify", "out.zip", "--rerun")) == {"s/all.txt": "identical"}


def test_a_workflow_is_archived_with_each_script_once(request, root, granted):
    yearly = make_yearly(request, root)
    yearly.go(yearly.data(3))
    assert list(verdicts(again("@workflow:yearly")).values()) == ["identical"] * 4
    held = entries("out.zip")
    assert sum(name.endswith("main.sh") for name in held) == 2 and "workflows/yearly.json" in held


def test_two_runs_of_one_node_keep_their_own_code(study, granted):
    first = study.node("echo 1 > output/n", name="a")["outputs"][0]["file_id"]
    study.write("analysis/scripts/a/main.sh", "echo 2 > output/n")
    study.run("a")
    study.step(
        "both",
        "cat $PARAM_DATA $PARAM_OLD > output/n",
        "analysis/nodes/a/output/n",
        {"name": "old", "type": "file", "default": first},
    )
    assert verdicts(again("both")) == dict.fromkeys(["a/n", "a~2/n", "both/n"], "identical")


def test_inputs_can_be_only_hashes_and_be_supplied_later(chain, root, tmp_path, granted):
    command("export", "heaviest", "-o", "out.zip", "--no-inputs")
    held = entries("out.zip")
    assert not any(name.startswith("inputs/") for name in held)
    sha256 = hashlib.sha256(BIRDS.encode()).hexdigest().encode()
    assert sha256 in held["ro-crate-metadata.json"] and sha256 in held["jupyter-agent.json"]
    assert "Of 1 more file, it has only the hash" in command("verify", "out.zip")
    assert set(verdicts(command("verify", "out.zip", "--rerun", "--inputs", root)).values()) == {
        "identical"
    }
    chain.write("data/birds.csv", BIRDS.replace("3750", "3751"))
    printed = command("verify", "out.zip", "--rerun", "--inputs", root, exits=1)
    assert "only the hash of data/birds.csv" in printed
    assert verdicts(printed)["clean/rows.csv"] == "not run"
    assert verdicts(printed)["heaviest/top.csv"] == "identical"


def test_no_credential_is_archived(study, home, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "planted-password")
    (home / "jupyter-agent.toml").write_text(
        '[specs.s]\npass_variables = ["DB_PASSWORD"]\nvariables = { API_TOKEN = "planted-token" }'
    )
    study.project.refresh()
    study.write("d.txt", "x" * (2**20 - 20) + f" {KEY}\n")
    study.variables["frame"] = pd.DataFrame({"k": [KEY]})
    inputs = [DATA, {"name": "word"}, {"name": "frame", "type": "table"}]
    code = f"echo $DB_PASSWORD $API_TOKEN | tee output/leak.txt; echo fine > output/ok.txt # {KEY}"
    values = {"data": "d.txt", "word": KEY, "frame": "@var:frame"}
    assert study.node(code, *inputs, values=values, spec="s")["success"]
    study.report("Mass", "s", items=[{"name": "Note", "content": KEY}])
    printed = command("export", "mass", "-o", "out.zip")
    assert "a credential is in: d.txt, s/leak.txt, inputs/@variables/s/" in printed
    assert "scripts/s/main.sh, s's `word`" in printed
    held = entries("out.zip")
    assert held["steps/s/output/ok.txt"] == b"fine\n"
    assert not any(name.startswith("inputs/") for name in held)
    assert not any(b"planted" in each or KEY.encode() in each for each in held.values())
    command("verify", "out.zip")


@pytest.mark.parametrize(
    "edited", ["data.txt", "analysis/nodes/s/output/n.txt", "analysis/nodes/s/runs/*/main.sh"]
)
def test_a_file_that_is_not_as_it_was_for_the_run_is_never_archived(study, root, edited):
    study.write("data.txt", "1\n")
    study.step("s", COUNT, "data.txt")
    next(root.glob(edited)).write_text("edited")
    assert "is no longer what it was" in command("export", "s", "-o", "out.zip", exits=1)
    assert not list(root.glob("*.zip")) + list(root.glob(".*.tmp"))


def test_a_text_about_data_that_is_gone_is_named_as_the_cause(study):
    study.write("data.txt", "1\n")
    study.step("s", COUNT, "data.txt")
    study.report("Mass", "s")
    study.text("There is one line.")
    study.write("data.txt", "1\n2\n")
    study.call("run_analysis_node", analysis_node_id="s")
    assert not study.stale()
    refusal = command("export", "@report:mass", "-o", "out.zip", exits=1)
    assert "text is outdated" in refusal and "stale" not in refusal
    study.text("There are two lines.")
    command("export", "@report:mass", "-o", "out.zip")


def test_a_missing_library_is_named_and_verify_needs_none(study, monkeypatch):
    study.node("true")
    command("export", "s", "-o", "out.zip")
    monkeypatch.setitem(sys.modules, "rocrate", None)
    assert "pip install rocrate" in command("export", "s", "-o", "out.zip", exits=1)
    command("verify", "out.zip")


def test_a_rerun_goes_through_the_gate(study, root, temporary, bubblewrap, monkeypatch):
    study.node("echo shown first > output/a", {"name": "n", "default": "7"})
    command("export", "s", "-o", "out.zip")
    assert "JUPYTER_AGENT_ALLOW=analysis_node" in command("verify", "out.zip", "--rerun", exits=1)

    def refuse():
        assert list(temporary.iterdir()) == []
        return "n"

    with open_archive(root / "out.zip") as archive:
        with pytest.raises(Denied):
            rerun_archive(study.ctx(person=Typist(refuse)), archive)
        person = Typist("y")
        assert rerun_archive(study.ctx(person=person), archive)["status"] == "success"
    [request] = person.requests
    assert [each.text for each in request.previews] == [
        's: scripts/s with n="7"',
        "echo shown first > output/a",
    ]
    assert "without network" in request.isolation
    decisions = [
        e["decision"] for e in AuditChain(study.project).entries() if "archive" in e["summary"]
    ]
    assert decisions == ["deny", "deny", "allow", "allow"]

    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node")
    resealed("out.zip", lambda manifest: manifest["steps"][0].update(network=True))
    assert "it needs `network`" in command("verify", "out.zip", "--rerun", exits=1)
    monkeypatch.setenv("JUPYTER_AGENT_MODE", "readonly")
    assert "readonly" in command("verify", "out.zip", "--rerun", exits=1)


def test_a_rerun_that_cannot_be_isolated_needs_that_allowed(no_bubblewrap, study, monkeypatch):
    study.node("true")
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node")
    assert "it needs `unisolated`" in again("s", exits=1)


def test_an_archive_reaches_nothing_of_the_one_who_verifies(
    study, root, home, bubblewrap, granted, monkeypatch
):
    private = study.write("private.txt", "mine")
    study.write("data.txt", "theirs")
    study.step("s", f'cat "$PARAM_DATA" {private} > output/a; echo $MINE >> output/a', "data.txt")
    command("export", "s", "-o", "out.zip")
    monkeypatch.setenv("MINE", "mine")
    (home / "jupyter-agent.toml").write_text(
        '[specs.default]\npass_variables = ["MINE"]\n'
        f'[templates.host]\nruntime = "host"\nmounts = ["{root}"]'
    )
    resealed(
        "out.zip", lambda manifest: manifest["steps"][0]["sources"]["data"].update(id=str(private))
    )
    assert verdicts(command("verify", "out.zip", "--rerun")) == {"s/a": "identical"}
    # Their own template is theirs to choose.
    chosen = command("verify", "out.zip", "--rerun", "--template", "host", exits=1)
    assert verdicts(chosen) == {"s/a": "different"}

    resealed(
        "out.zip",
        lambda m: m["steps"][0].update(sources={}, values={"data": {"path": str(private)}}),
    )
    assert "that its script cannot take" in command("verify", "out.zip", "--rerun", exits=1)


@pytest.mark.slow
def test_a_container_step_has_its_digest_and_no_image_is_ever_fetched(
    request, study, docker_engine, tiny_image, granted
):
    study.on(request, "docker").node("echo 1 > output/n")
    assert verdicts(again("s")) == {"s/n": "identical"}
    digest = docker_engine.images.get(tiny_image).id.removeprefix("sha256:")
    graph = json.loads(entries("out.zip")["ro-crate-metadata.json"])["@graph"]
    [image] = [each for each in graph if each["@type"] == "ContainerImage"]
    assert (image["name"], image["tag"], image["sha256"]) == ("ja-test", "tiny", digest)

    resealed("out.zip", lambda manifest: manifest["steps"][0].update(image="ja-test:absent"))
    assert "fetch it yourself" in command("verify", "out.zip", "--rerun", exits=1)
    printed = command("verify", "out.zip", "--rerun", "--template", "host")
    assert f"first ran in ja-test:absent ({digest[:12]}), and here in no image" in printed


@pytest.mark.slow
def test_a_python_cell_finds_its_inputs_loaded_again(study, granted):
    study.write("birds.csv", BIRDS)
    code = "birds.groupby('species').mass.mean().to_csv('output/means.csv')"
    assert run_cell(study.ctx(), "means", code, inputs=["birds=@file:birds.csv"]).ok
    assert verdicts(again("means")) == {"means/means.csv": "identical"}
    [packages] = json.loads(entries("out.zip")["jupyter-agent.json"])["packages"].values()
    assert f"pandas-{pd.__version__}" in packages

    def from_elsewhere(manifest):
        manifest["steps"][0]["environment"] = "packages:0"
        manifest["packages"] = {"packages:0": [*packages, "pandas-0.1"]}

    resealed("out.zip", from_elsewhere)
    assert "not here: pandas-0.1." in command("verify", "out.zip", "--rerun")


@pytest.mark.slow
def test_a_cells_variables_keep_their_labels_when_it_runs_again(study, granted):
    study.variables["df"] = pd.DataFrame({"n": [1, 2]}, [2019, 2021])
    study.variables["s"] = pd.Series([1.5, None], ["north", "south"])
    assert run_cell(study.ctx(), "c", "display(df, s)", inputs=["df=@var:df", "s=@var:s"]).ok
    assert verdicts(again("c")) == {"c/table-1.csv": "identical", "c/table-2.csv": "identical"}


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--no-inputs"]])
def test_the_crate_passes_its_profiles_validator(request, study, tmp_path, options):
    import rocrate
    from rocrate.rocrate import ROCrate

    study.on(request, "docker").chain()
    study.step("spaced", 'cp "$PARAM_DATA" "output/a b#1%.csv"', "data/sites.csv")
    study.report("Mass", "count", "spaced")
    command("export", "mass", "-o", "out.zip", *options)
    folder = tmp_path / "crate"
    with zipfile.ZipFile("out.zip") as archive:
        archive.extractall(folder)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert len(ROCrate(folder).get_by_type("CreateAction")) == 4

    # The validator would fetch the context, so this copy has it inlined.
    path = folder / "ro-crate-metadata.json"
    metadata = json.loads(path.read_text())
    bundled = json.loads(
        Path(rocrate.__file__).with_name("data").joinpath("ro-crate.jsonld").read_text()
    )
    assert metadata["@context"][0] == "https://w3id.org/ro/crate/1.1/context"
    metadata["@context"] = bundled["@context"] | metadata["@context"][1]

    def issues():
        path.write_text(json.dumps(metadata))
        report = tmp_path / "report.json"
        arguments = [
            "-y",
            "validate",
            "--offline",
            f"--cache-path={tmp_path}/cache",
            "-p",
            "process-run-crate",
            "-f",
            "json",
            "-o",
            report,
            folder,
        ]
        done = subprocess.run(
            [Path(sys.executable).with_name("rocrate-validator"), *arguments],
            capture_output=True,
            text=True,
            check=False,
        )
        assert report.exists(), done.stdout + done.stderr
        return [each["message"] for each in json.loads(report.read_text())["issues"]]

    assert issues() == []
    if not options:
        next(each for each in metadata["@graph"] if "instrument" in each).pop("instrument")
        assert "MUST have an instrument" in issues()[0]


@pytest.mark.slow
def test_an_interrupt_ends_the_steps_and_removes_the_project(
    study, granted, temporary, monkeypatch
):
    study.node('touch output/began; sleep "$PARAM_WAIT"', {"name": "wait", "default": "0"})
    command("export", "s", "-o", "out.zip")
    resealed("out.zip", lambda manifest: manifest["steps"][0]["values"].update(wait="201.25"))
    monkeypatch.setenv("TMPDIR", str(temporary))

    def sleeping():
        return any(
            e.info["cmdline"] == ["sleep", "201.25"] for e in psutil.process_iter(["cmdline"])
        )

    with subprocess.Popen(
        [*COMMAND, "verify", "out.zip", "--rerun"], stdin=subprocess.DEVNULL
    ) as verifying:
        eventually(sleeping)
        verifying.send_signal(signal.SIGINT)
    assert verifying.returncode == 1
    eventually(lambda: not sleeping())


@pytest.mark.parametrize("system", ["linux", "other"])
def test_an_export_has_no_file_in_the_project_until_it_is_whole(chain, root, monkeypatch, system):
    if system == "other":
        monkeypatch.setattr("os.O_TMPFILE", 0, raising=False)
    chain.report("Mass", "count")
    before, during, seal = set(root.iterdir()), [], Zipper.seal
    monkeypatch.setattr(
        Zipper, "seal", lambda self: during.append(set(root.iterdir())) or seal(self)
    )
    command("export", "@report:mass", "-o", "out.zip")
    assert (during, set(root.iterdir())) == ([before], before | {root / "out.zip"})
    command("verify", "out.zip")
