import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from jupyter_agent.project.datasets import files_with_prefix
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool


@pytest.fixture
def folder(root, call):
    (root / "a.csv").write_text("x,y\n1,2\n")
    return Path(call("create_dataset", name="My reads", description="Raw")["path"])


@pytest.fixture
def add(folder, call):
    return lambda path, **more: call(
        "add_file_to_dataset", dataset_id="my-reads", path=path, **more
    )


def test_add_and_get(root, folder, add, call):
    added = add("a.csv", role="COUNTS")
    assert (added["file_id"], added["format"], added["size"]) == ("a.csv", "csv", 8)
    assert "Reused" in add(str(root / "a.csv"))["message"]
    (folder / "loose.txt").touch()
    found = call("get_dataset", dataset_id="@dataset:my-reads")
    assert (found["dataset_name"], found["description"], found["total"]) == ("My reads", "Raw", 1)
    assert found["files"][0]["role"] == "COUNTS"
    assert "loose.txt" in found["message"]
    assert str(root) not in (folder / "dataset.json").read_text()
    (root / "a.csv").unlink()
    assert call("get_dataset", dataset_id="my-reads")["files"][0]["missing"]
    assert "my-reads" in call("get_dataset", dataset_id="my-read")["hint"]


def test_a_relative_path_starts_at_the_dataset(folder, add):
    (folder / "a.csv").write_text("z\n")
    assert add("a.csv")["file_path"] == str(folder / "a.csv")


def test_a_copy_stands_alone_and_overwrites_nothing(root, folder, add):
    source = str(root / "a.csv")
    assert add(source, is_copy=True)["file_id"] == "analysis/datasets/my-reads/a.csv"
    assert "Reused" in add(source, is_copy=True)["message"]
    (root / "a.csv").write_text("changed\n")
    assert "overwrites nothing" in add(source, is_copy=True)["error"]
    assert (folder / "a.csv").read_text() == "x,y\n1,2\n"
    add(source, is_copy=True, file_name="b.csv")
    assert (folder / "b.csv").read_text() == "changed\n"


def test_a_folder_is_copied_without_its_private_files(root, folder, add):
    (root / "ref" / "deep").mkdir(parents=True)
    for name in ("deep/a.txt", ".env", "server.key"):
        (root / "ref" / name).write_text("12")
    assert add("ref", is_copy=True)["size"] == 2
    assert [path.name for path in (folder / "ref").rglob("*.*")] == ["a.txt"]


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_prefix_is_one_record(root, project, add, call, is_copy):
    for name in ("genome.1.bt2", "genome.2.bt2", "other.bt2"):
        (root / name).write_text("abc")
    added = add("genome", is_prefix=True, is_copy=is_copy)
    assert (added["size"], call("get_dataset", dataset_id="my-reads")["total"]) == (6, 1)
    assert added["is_prefix"]
    assert list(files_with_prefix(project, added["file_id"])) == [".1.bt2", ".2.bt2"]
    assert "No file starts with" in add("nothing", is_prefix=True)["error"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "../outside.csv"},
        {"path": "link.csv", "is_copy": True},
        {"path": "link", "is_prefix": True, "is_copy": True},
        {"path": "../out", "is_prefix": True},
        {"path": ".env", "is_copy": True, "file_name": "env.txt"},
        {"path": "a.csv", "is_copy": True, "file_name": "../../../pandas.py"},
        {"path": "a.csv", "is_copy": True, "file_name": "dataset.json"},
        {"path": "a.csv", "is_copy": True, "file_name": ".hidden"},
        {"path": "a.csv", "is_copy": True, "file_name": "dangling"},
        {"path": "none.csv"},
    ],
)
def test_refused_paths(root, folder, add, call, arguments):
    (root.parent / "outside.csv").write_text("a\n")
    (root / "link.csv").symlink_to(root.parent / "outside.csv")
    (folder / "dangling").symlink_to(root / "pandas.py")
    (root / ".env").write_text("A=1\n")
    assert "error" in add(**arguments)
    assert call("get_dataset", dataset_id="my-reads")["total"] == 0
    assert sorted(path.name for path in folder.iterdir()) == ["dangling", "dataset.json"]
    assert not (root / "pandas.py").exists()


def test_a_manifest_from_a_clone_reveals_nothing_outside(root, folder, call):
    (root.parent / "outside.csv").write_text("a\n")
    record = {"file_id": "../outside.csv", "name": "x"}
    (folder / "dataset.json").write_text(json.dumps({"name": "x", "files": [record]}))
    assert "size" not in call("get_dataset", dataset_id="my-reads")["files"][0]


def test_files_added_at_once_are_all_kept(root, folder, call):
    def add(number):
        (root / f"{number}.csv").write_text("a\n1\n")
        arguments = {"dataset_id": "my-reads", "path": f"{number}.csv"}
        ctx = Context(ProjectFolder(root), "python", confirmed=True)
        call_tool(ctx, "add_file_to_dataset", arguments).checked()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(22)))
    first = call("get_dataset", dataset_id="my-reads")
    assert (first["total"], len(first["files"]), first["next_page"]) == (22, 20, 2)


def test_the_database_dataset_is_made_once(root, call):
    first, second = call("get_project_database_path"), call("get_project_database_path")
    assert (first["created"], second["created"], first["dataset_name"]) == (
        True,
        False,
        "DATABASES",
    )
    assert first["path"] == second["path"] == str(root / "analysis/datasets/databases")
    assert call("get_dataset", dataset_id="DATABASES")["dataset_id"] == first["dataset_id"]
