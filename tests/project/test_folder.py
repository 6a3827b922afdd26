import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unicodedata import normalize

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.project import storage
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.database import Database
from jupyter_agent.project.folder import ProjectFolder, find_root
from jupyter_agent.project.ids import slug
from jupyter_agent.project.references import Reference, find_references, parse_reference


class Thing(storage.Stored):
    name: str


def test_the_root_is_the_settings_file_then_git_then_the_start(tmp_path):
    deep = tmp_path / "a" / "b" / "c"
    deep.mkdir(parents=True)
    assert find_root(deep) == deep
    (tmp_path / "a" / "b" / ".git").mkdir()
    assert find_root(deep) == tmp_path / "a" / "b"
    (tmp_path / "a" / "jupyter-agent.toml").touch()
    assert find_root(deep) == tmp_path / "a"


def test_the_home_folder_is_never_inherited(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "jupyter-agent.toml").touch()
    (tmp_path / ".git").mkdir()
    (tmp_path / "work").mkdir()
    assert find_root(tmp_path / "work") == tmp_path / "work"
    assert find_root(tmp_path) == tmp_path


def test_reading_makes_nothing_and_the_first_write_marks_the_root(tmp_path):
    project = ProjectFolder(tmp_path)
    things = Catalog(project, "thing", Thing)
    assert (things.ids(), project.db.query("SELECT * FROM audit")) == ([], [])
    assert list(tmp_path.iterdir()) == []
    things.create("A", Thing(name="A"))
    assert (tmp_path / "jupyter-agent.toml").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Mass by species!", "mass-by-species"),
        ("体重 分析", "体重-分析"),
        ("Größe/../x", "größe-x"),
        ("हिन्दी", "हिन्दी"),
        ("...", "untitled"),
        ("é" * 100, "é" * 40),
    ],
)
def test_slugs(name, expected):
    assert slug(name) == expected


def test_clashing_names_each_get_an_id(project):
    things = Catalog(project, "thing", Thing)
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda n: things.create("Same", Thing(name=str(n))), range(6)))
    assert sorted(ids) == ["same", *(f"same-{n}" for n in range(2, 7))]
    assert [things.get(each).name for each in ids] == list("012345")


@pytest.mark.parametrize("wanted", ["sane", "../things/same", "", "same\0"])
def test_an_unknown_id_gets_the_nearest(project, wanted):
    things = Catalog(project, "thing", Thing)
    things.create("same", Thing(name="x"))
    with pytest.raises(UserError, match=r"(?s)There is no thing.*same"):
        things.get(wanted)


def test_an_item_that_links_out_of_the_project_is_refused(project, tmp_path):
    things = Catalog(project, "thing", Thing)
    storage.save(tmp_path / "outside" / "thing.json", Thing(name="x"))
    things.folder.mkdir(parents=True)
    (things.folder / "out").symlink_to(tmp_path / "outside")
    with pytest.raises(UserError, match="leads outside"):
        things.get("out")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"name": "a",}', "not valid JSON: .*line 1"),
        ('{"nmae": "a"}', "`name` is required"),
        ('{"format_version": 2, "other": 1}', "Upgrade jupyter-agent"),
    ],
)
def test_a_bad_manifest_is_explained(tmp_path, text, said):
    (tmp_path / "thing.json").write_text(text)
    with pytest.raises(UserError, match=said):
        storage.load(tmp_path / "thing.json", Thing)


@pytest.mark.parametrize(
    ("prose", "ids"),
    [
        ("heaviest in @file:data/penguins.csv?", ["data/penguins.csv"]),
        ('(see @file:a.csv), @file:"my data.csv" and @file:a.csv.', ["a.csv", "my data.csv"]),
        ("@file:q(1).csv's rows", ["q(1).csv"]),
        ("@file:$data_file, above @var:limit.mean", ["$data_file", "limit"]),
        ("请看@file:数据/企鹅.csv里哪个最重？和@var:df比较", ["数据/企鹅.csv", "df"]),
        (
            "@file:sales.csv를 요약해줘. (@file:자료/매출.xlsx)에서는.",
            ["sales.csv", "자료/매출.xlsx"],
        ),
        (
            "@var:df를 @file:$path에서 @dataset:raw와 @var:df_매출",
            ["df", "$path", "raw", "df_매출"],
        ),
        ("@file:a.v2최종.csv의 @file:자료/결과", ["a.v2최종.csv", "자료/결과"]),
        (
            "@var:매출을 @dataset:자료에서는 @file:결과를 @var:마을",
            ["매출", "자료", "결과", "마을"],
        ),
        ("@file:ref:genome.fa and @analysis_node:mass-2!", ["ref:genome.fa", "mass-2"]),
        ("me@file:x {x} $x @other:y @file:", []),
    ],
)
def test_references_in_a_prompt(prose, ids):
    assert [each.id for each in find_references(prose)] == ids


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_finds_its_file_however_its_accents_are_stored(project, stored, typed):
    path = project.root / "année" / normalize(stored, "café 매출.csv")
    path.parent.mkdir()
    path.touch()
    assert project.files.readable(normalize(typed, "année/café 매출.csv")).samefile(path)
    assert len(project.files.matching(normalize(typed, "café*"))) == 1


@pytest.mark.parametrize("name", ["a.csv", "my data.csv", 'say "hi".csv', "why?"])
def test_a_reference_survives_being_written(name):
    reference = Reference("file", name)
    assert parse_reference(str(reference)) == reference
    assert find_references(f"see {reference}.") == [reference]


def test_migrations_run_once_in_order_and_keep_data(tmp_path):
    (tmp_path / "0001_a.sql").write_text("CREATE TABLE t (a);\nINSERT INTO t VALUES (1);\n")
    Database(tmp_path / "d" / "x.db", tmp_path).execute("INSERT INTO t VALUES (2)")
    (tmp_path / "0002_b.sql").write_text("ALTER TABLE t ADD b DEFAULT 'x';\n")
    db = Database(tmp_path / "d" / "x.db", tmp_path)
    assert [tuple(row) for row in db.query("SELECT * FROM t")] == [(1, "x"), (2, "x")]
    assert db.query("PRAGMA journal_mode")[0][0] == "delete"
    (tmp_path / "0002_b.sql").unlink()
    with pytest.raises(UserError, match="Upgrade jupyter-agent"):
        Database(tmp_path / "d" / "x.db", tmp_path).query("SELECT * FROM t")


def test_a_failed_migration_changes_nothing(tmp_path):
    (tmp_path / "0001_a.sql").write_text("CREATE TABLE t (a);\nnonsense;\n")
    with pytest.raises(sqlite3.OperationalError):
        Database(tmp_path / "x.db", tmp_path).execute("SELECT 1")
    (tmp_path / "0001_a.sql").write_text("CREATE TABLE t (a);\n")
    assert Database(tmp_path / "x.db", tmp_path).execute("INSERT INTO t VALUES (1)") == 1


def test_processes_that_start_together_share_one_database_and_key(project):
    code = (
        "from jupyter_agent.project.folder import ProjectFolder as P\n"
        "from jupyter_agent.guard.audit import AuditChain\n"
        "for _ in range(10): AuditChain(P()).append(tool='x')"
    )
    workers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert len(project.db.query("SELECT * FROM identity")) == 1
    assert [tuple(row) for row in project.db.query("SELECT max(number), count(*) FROM audit")] == [
        (40, 40)
    ]


@pytest.mark.parametrize("name", [".jupyter-agent", ".jupyter-agent/history", "analysis"])
def test_a_clones_links_get_nothing_written_outside(root, tmp_path, name):
    (outside := tmp_path / "outside").mkdir()
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).symlink_to(outside)
    with pytest.raises(UserError, match="is a link"):
        Catalog(ProjectFolder(root), "thing", Thing).create("a", Thing(name="a"))
    assert list(outside.iterdir()) == []
