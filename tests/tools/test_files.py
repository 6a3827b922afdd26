import base64
import io
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import ExifTags, Image

from jupyter_agent import Project
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool


def put(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def listed(call, pattern=""):
    return [each["file_id"] for each in call("list_files", pattern=pattern)["files"]]


@pytest.fixture
def outside(tmp_path):
    return put(tmp_path / "outside" / "far.txt", "private")


def test_no_path_leads_out_of_the_project(call, root, outside):
    (root / "link.txt").symlink_to(outside)
    (root / "folder").symlink_to(outside.parent)
    (root / "dangling").symlink_to(outside.with_name("new.txt"))
    for path in (
        "../outside/far.txt",
        str(outside),
        "link.txt",
        "folder/far.txt",
        "dangling",
    ):
        assert "outside the project" in call("view_file", path=path)["error"]
        assert "outside the project" in call("write_file", path=path, content="y")["error"]
    assert "outside the project" in call("list_files", pattern="../*")["error"]
    assert "outside the project" in call("list_files", pattern="folder")["error"]
    assert listed(call) == ["jupyter-agent.toml"]
    assert [each.read_text() for each in outside.parent.iterdir()] == ["private"]


@pytest.mark.parametrize("name", [".env", ".git/config", "keys/id_rsa", "tls.PEM", "secrets.toml"])
def test_hidden_and_key_files_are_never_touched(call, root, name):
    (root / "innocent.txt").symlink_to(put(root / name))
    for path in (name, "innocent.txt"):
        assert "hidden file or a key file" in call("view_file", path=path)["error"]
        assert "hidden file or a key file" in call("write_file", path=path, content="")["error"]
    assert listed(call) == ["jupyter-agent.toml"]


def test_a_link_left_by_a_run_stays_in_its_folder(call, root):
    output = root / "analysis/nodes/n/runs/r/output"
    (output.parent.parent.parent / "output").parent.mkdir(parents=True)
    put(output / "real.txt", "mine")
    (root / "analysis/nodes/n/output").symlink_to("runs/r/output")
    (output / "alias.txt").symlink_to("real.txt")
    (output / "stolen.txt").symlink_to(put(root / "undeclared.txt"))
    assert call("view_file", path="analysis/nodes/n/output/alias.txt")["content"] == "mine"
    for folder in ("analysis/nodes/n/output", "analysis/nodes/n/runs/r/output"):
        assert "out of its run's folder" in call("view_file", path=f"{folder}/stolen.txt")["error"]


def test_a_named_file_may_be_read_and_its_neighbour_not(call, project, outside):
    neighbour = put(outside.with_name("other.txt"))
    project.files.admit(str(outside))
    assert call("view_file", path=str(outside))["content"] == "private"
    assert "error" in call("view_file", path=str(neighbour))
    assert "error" in call("write_file", path=str(outside), content="y")


def test_a_data_root_has_ids_of_its_own(call, home, outside):
    (home / "jupyter-agent.toml").write_text(f'[data_roots]\nref = "{outside.parent}"')
    assert listed(call, "ref:") == listed(call, "ref:*.txt") == ["ref:far.txt"]
    assert call("view_file", path="@file:ref:far.txt")["content"] == "private"
    assert "error" in call("view_file", path="ref:../elsewhere")


@pytest.mark.parametrize(
    "path",
    [
        "jupyter-agent.toml",
        "sub/Jupyter-Agent.toml",
        "analysis/recordings/a.json",
        "analysis/nodes/n/run.sh",
        "analysis/scripts/s/script.json",
        "analysis/scripts/s/../../nodes/n/node.json",
        "analysis/workflows/w/last-run.json",
        "notes.ipynb",
    ],
)
def test_some_files_are_never_written(call, root, path):
    assert "error" in call("write_file", path=path, content="allow = ['write']")
    assert not (root / path).exists() or not (root / path).read_text()


@pytest.mark.parametrize(
    ("path", "covered"),
    [
        ("analysis/scripts/s/main.py", True),
        ("analysis/scripts/s/main.ipynb", True),
        ("analysis/datasets/d/a.csv", True),
        ("analysis/reports/r/output.md", True),
        ("analysis/STATE.md", True),
        ("analysis/PROFILE.md", False),
        ("analysis/skills/s/SKILL.md", False),
        ("pandas.py", False),
    ],
)
def test_what_a_write_grant_covers(root, monkeypatch, path, covered):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")
    result = Project(root).call("write_file", path=Path(path), content="x")
    assert ("error" not in result) == covered == (root / path).exists()


def test_a_link_does_not_widen_a_write_grant(root, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")
    (root / "analysis/datasets/d").mkdir(parents=True)
    (root / "analysis/datasets/d/up").symlink_to(root)
    result = Project(root).call("write_file", path="analysis/datasets/d/up/pandas.py", content="x")
    assert "approval" in result["error"]


def test_settings_are_not_written_under_another_name(call, root):
    (root / "jupyter-agent.toml").unlink()
    (root / "jupyter-agent.toml").symlink_to(put(root / "analysis/datasets/d/a.txt", ""))
    assert "settings" in call("write_file", path="analysis/datasets/d/a.txt", content="")["error"]


def test_no_grant_covers_a_module_beside_the_notebook(project, monkeypatch):
    monkeypatch.chdir(put(project.analysis / "datasets/d/notes.ipynb").parent)
    project.configure({"allow": "write"})
    ctx = Context(project, "model", notebook=SimpleNamespace(variables={}))
    for name, covered in (("a.csv", True), ("pandas.py", False), ("pandas/__init__.py", False)):
        arguments = {"path": f"analysis/datasets/d/{name}", "content": ""}
        assert call_tool(ctx, "write_file", arguments).ok == covered


def test_a_read_only_file_is_not_replaced(call, root):
    put(root / "raw.csv").chmod(0o444)
    assert "read-only" in call("write_file", path="raw.csv", content="y")["error"]


def test_a_rewrite_does_not_lose_a_credential_that_was_never_shown(call, root):
    put(root / "a.txt", "postgres://me:password@db\nold")
    seen = call("view_file", path="a.txt")["content"]
    refused = call("write_file", path="a.txt", content=seen.replace("old", "new"))
    assert "edit_file" in refused["hint"]


def test_what_is_replaced_is_kept(call, root):
    put(root / "a.txt", "one\ntwo\ntwo\n").chmod(0o755)
    assert "more than once" in call("edit_file", path="a.txt", old="two", new="2")["error"]
    assert "does not occur" in call("edit_file", path="a.txt", old="six", new="6")["error"]
    result = call("edit_file", path="a.txt", old="one", new="1")
    assert (root / "a.txt").read_text() == "1\ntwo\ntwo\n"
    assert os.access(root / "a.txt", os.X_OK)
    assert Path(result["history_path"]).read_text() == "one\ntwo\ntwo\n"


def test_an_edit_keeps_windows_line_ends(call, root):
    (root / "a.txt").write_bytes(b"a\r\nb\r\nc\r\n")
    call("edit_file", path="a.txt", old="a\nb", new="x\ny")
    assert (root / "a.txt").read_bytes() == b"x\r\ny\r\nc\r\n"


def test_lists_are_filtered_and_paged(call, root):
    for number in range(25):
        put(root / "data" / f"{number:02}.csv")
    put(root / "data/deep/x.tsv")
    put(root / "env/pyvenv.cfg")
    first, second = (call("list_files", pattern="*.csv", page=page) for page in (1, 2))
    assert (first["total"], len(first["files"]), first["next_page"]) == (25, 20, 2)
    assert (len(second["files"]), "next_page" in second) == (5, False)
    assert listed(call, "data/deep") == listed(call, "**/*.tsv") == ["data/deep/x.tsv"]
    assert listed(call, "x.tsv") == listed(call, f"{root}/data/*.tsv") == ["data/deep/x.tsv"]
    assert call("list_files")["total"] == 27


def test_a_missing_file_gets_the_nearest_id(call, root):
    put(root / "data/penguins.csv")
    for wanted in ("data/pengiuns.csv", "penguins.csv"):
        assert "data/penguins.csv" in call("view_file", path=wanted)["hint"]


def test_a_long_file_is_viewed_in_pieces_that_add_up(call, root):
    text = "".join(f"line {number} " + "é\\\x1b" * 20 + "\n" for number in range(1000))
    put(root / "a.txt", text)
    pieces, offset = [], 1
    while offset:
        result = call("view_file", path="a.txt", offset=offset)
        pieces.append(result["content"])
        offset = result.get("next_offset")
    assert len(pieces) > 2
    assert "".join(pieces) == text


def test_odd_files_get_a_clear_error(call, root):
    (root / "a.bin").write_bytes(b"\0\1")
    (root / "a.png").write_bytes(b"no")
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    assert "not text" in call("view_file", path="a.bin")["error"]
    assert "as an image" in call("view_file", path="a.png")["error"]
    assert "not an ordinary file" in call("view_file", path="pipe")["error"]
    assert "no file" in call("view_file", path="loop")["error"]
    assert "error" in call("view_file", path="x" * 5000)


def test_a_large_image_is_scaled_down(call, root):
    Image.new("RGB", (4000, 1000), "red").save(root / "plot.png")
    result = call("view_file", path="plot.png")
    sent = Image.open(io.BytesIO(base64.b64decode(result["image"]["data"])))
    assert (result["width"], sent.size, sent.getpixel((0, 0))) == (4000, (1568, 392), (255, 0, 0))


def test_the_main_file_of_another_type_of_script_gets_a_warning(call):
    call("create_script", name="sum", script_type="shell")
    wrong = call("write_file", path="analysis/scripts/sum/main.py", content="print(1)")
    assert "runs main.sh and not main.py" in wrong["warnings"][0]
    for name in ("main.sh", "helper.py"):
        assert "warnings" not in call("write_file", path=f"analysis/scripts/sum/{name}", content="")


def test_a_photograph_is_turned_upright(call, root):
    taken_sideways = Image.Exif()
    taken_sideways[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 10)).save(root / "gel.jpg", exif=taken_sideways)
    result = call("view_file", path="gel.jpg")
    sent = Image.open(io.BytesIO(base64.b64decode(result["image"]["data"])))
    assert sent.size == (result["width"], result["height"]) == (10, 40)
