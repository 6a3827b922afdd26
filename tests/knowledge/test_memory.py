import itertools
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jupyter_agent import Project
from jupyter_agent.knowledge.memory import Memories, Memory
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from support.commands import cli
from support.people import Typist


def contents(memories):
    return [memory.content for memory in memories]


def remembered(folder):
    return contents(Memories(ProjectFolder(folder)).all())


def test_save_recall_update_forget(call):
    saved = call("save_memory", content="Mass is in grams.", tags=["units"], metadata={"a": 1})
    memory_id = saved.pop("memory_id")
    assert saved == {"kind": "note", "importance": 5, "created": True}
    call("save_memory", content="", memory_id=memory_id, kind="fact", importance=9)
    assert call("recall_memory", query="grams")["memories"][0]["kind"] == "fact"
    updated = call("save_memory", content="Mass is in kilograms.", memory_id=memory_id)
    assert updated == {"memory_id": memory_id, "kind": "fact", "importance": 9, "created": False}

    assert call("recall_memory", query="grams")["memories"] == []
    [found] = call("recall_memory", query="unit")["memories"]
    assert (found["id"], found["tags"], found["metadata"]) == (memory_id, ["units"], {"a": 1})
    assert memory_id in call("save_memory", content="x", memory_id=memory_id[:-1])["hint"]

    assert call("forget_memory", memory_id=memory_id)["existed"] is True
    assert call("forget_memory", memory_id=memory_id)["existed"] is False
    call("save_memory", content="Something else.")
    assert call("recall_memory", query="kilograms")["memories"] == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"content": " "},
        {"content": "a\ud800"},
        {"content": "x" * 9000},
        {"importance": 11},
        {"kind": "rumour"},
    ],
)
def test_bad_input_saves_nothing(call, root, arguments):
    assert "error" in call("save_memory", **{"content": "x"} | arguments)
    assert remembered(root) == []


def test_duplicates_are_merged(call):
    first = call("save_memory", content="Use the median for income.", importance=8, tags=["a"])
    again = call("save_memory", content="use  median for Income", kind="preference", tags=["b"])
    assert again["memory_id"] == first["memory_id"] and not again["created"]
    [found] = call("recall_memory", query="")["memories"]
    assert (found["kind"], found["importance"], found["tags"]) == ("preference", 8, ["a", "b"])
    assert call("save_memory", content="体重的单位是克，不是千克。")["created"]
    assert not call("save_memory", content="体重的单位是克 不是千克")["created"]


@pytest.mark.parametrize(
    "pair",
    [
        ("Keep x > 5", "Keep x < 5"),
        ("Missing is -1", "Missing is 1"),
        ("The limit is 1.5", "The limit is 15"),
        ("Filter before joining", "Joining before filter"),
        ("Drop site 3", "Do not drop site 3"),
        ("The control is A", "The control is"),
    ],
)
def test_near_twins_that_differ_in_meaning_are_kept_apart(call, pair):
    assert [call("save_memory", content=each)["created"] for each in pair] == [True, True]


def test_search_ranks_and_takes_any_text(project):
    memories = Memories(project)
    texts = [
        "Dates are parsed day first.",
        "Parsing the dates of invoices needs the Zürich time zone.",
        "Invoices arrive monthly.",
        "销售数据的编码是GBK，读取前要转换。",
        "猫的体重单位是克。",
        "Пробы из Казани повреждены.",
        "बारिश मिलीमीटर में है",
    ]
    for text in texts:
        memories.save(Memory(text))
    found = contents(memories.search("parse invoice date"))
    assert found == [texts[1], texts[0], texts[2]]
    for query, number in {
        "zurich": 1,
        "编码": 3,
        "gbk": 3,
        "猫": 4,
        "пробы": 5,
        "बारिश": 6,
    }.items():
        assert contents(memories.search(query)) == [texts[number]], query
    for query in ('"', "NEAR(x OR", "words:* -^", "'; DROP TABLE memories", "_", "\0", "\ud800"):
        assert memories.search(query) == []


def test_a_lesson_is_found_among_a_thousand_and_nothing_else_is(project):
    things = "invoice turbine rainfall genome ticket payroll glacier freight survey vaccine".split()  # noqa: SIM905
    places = "Oslo Lima Accra Hanoi Quito Perth Cairo Dhaka Sofia Tunis".split()  # noqa: SIM905
    remarks = [
        "The {} table from {} has a total in its last row; drop it before you sum the column.",
        "Plot {} data for {} by month, and show the mean as a line.",
        "The script that reads the {} file from {} failed with a KeyError on a renamed column.",
        "Compare each {} group in {} with a rank test, as the values are skewed.",
        "Reports on {} in {} go out on Fridays.",
        "Missing {} values from {} are written as -999.",
        "The {} export in {} repeats its header on every page.",
        "{} 在 {} 的数据文件需要先去重，然后再统计平均值。",
        "Ask before changing the {} threshold for {}.",
        "A run over all {} records of {} needs 8 GB.",
    ]
    lessons = {
        "penguins.csv has two birds with no body_mass_g; drop them before a test.": [
            "compare body mass by species in @file:data/penguins.csv",
            "How heavy is the average penguin?",
        ],
        "UnicodeDecodeError on ledger.txt: it is in cp1252, so pass that encoding.": [
            "Load the ledger and show me the first rows",
            "why do I get UnicodeDecodeError: 'utf-8' codec can't decode byte 0xe9",
        ],
        "门店销售额的单位是万元，汇总前要换算。": ["帮我统计一下各个门店的销售额"],
    }
    memories = Memories(project)
    for lesson in lessons:
        memories.save(Memory(lesson))
    with memories._db.transaction():
        for remark, thing, place in itertools.product(remarks, things, places):
            memories.save(Memory(remark.format(thing, place)))
    assert len(memories.all()) == 1003

    later = Memories(ProjectFolder(project.root))
    for lesson, prompts in lessons.items():
        for prompt in prompts:
            assert contents(later.relevant(prompt)) == [lesson], prompt
    for prompt in (
        "thanks!",
        "What is 2 + 2?",
        "Plot the data in the file and show the mean of each column",
        "Fit a survival model to the churn table and write a report",
        "Cluster the customers by what they pass to checkout, then name the segments",
        "请分析一下这个文件里的数据，画出温度的变化",
        "",
    ):
        assert later.relevant(prompt) == [], prompt
    assert all(
        "glacier" in each and "Quito" in each
        for each in contents(later.relevant("the glacier readings from Quito"))
    )
    assert len(later.relevant("the glacier readings from Quito")) == 5


def test_the_only_memory_is_not_relevant_to_everything(project):
    memories = Memories(project)
    memories.save(Memory("The data file of penguins has a column of islands."))
    assert memories.relevant("Plot a column of the data file") == []
    assert len(memories.relevant("count the penguins")) == 1
    memories.save(Memory("Production stops in August."))
    assert memories.relevant("list the products") == []
    memories.save(Memory("Orders with a missing date are drafts."))
    assert memories.relevant("summarize what is missing") == []
    assert len(memories.relevant("which orders are missing?")) == 1


def test_the_profile_gets_the_most_recently_updated_first(call, project):
    old = call("save_memory", content="One.", kind="fact")
    call("save_memory", content="Two.", kind="fact")
    call("save_memory", content="Be brief.", kind="preference")
    call("save_memory", content="One, revised.", memory_id=old["memory_id"])
    assert contents(Memories(project).newest("fact")) == ["One, revised.", "Two."]


def test_a_memory_is_for_one_project_unless_it_is_for_everywhere(call, root, tmp_path, monkeypatch):
    here = call("save_memory", content="Here.")["memory_id"]
    call("save_memory", content="All over.")
    call("save_memory", content="All over.", everywhere=True)
    other = tmp_path / "other/project"
    other.mkdir(parents=True)
    assert remembered(other) == ["All over."]
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write")
    assert Project(other).call("forget_memory", memory_id=here)["existed"] is False
    assert remembered(root) == ["All over.", "Here."]


def test_memories_follow_a_move_and_a_fresh_clone_but_not_a_copy(call, root, tmp_path):
    call("save_memory", content="Mine.")
    assert remembered(shutil.copytree(root, tmp_path / "copy")) == []
    shutil.rmtree(tmp_path / "copy")

    moved = root.rename(tmp_path / "moved")
    assert remembered(moved) == ["Mine."]
    Memories(ProjectFolder(moved)).save(Memory("More."))
    root.mkdir()
    assert remembered(root) == []

    shutil.rmtree(moved / ".jupyter-agent")
    assert remembered(moved) == ["More.", "Mine."]


def test_what_is_forgotten_leaves_the_file(call, home):
    saved = call("save_memory", content="zanzibar is the outlier")
    call("save_memory", content="Another.")
    assert b"zanzibar" in (home / "memory/memory.db").read_bytes()
    call("forget_memory", memory_id=saved["memory_id"])
    assert b"zanzibar" not in (home / "memory/memory.db").read_bytes()


def test_reading_writes_nothing(call, root, home):
    assert call("recall_memory", query="anything") == {"memories": []}
    assert list(home.iterdir()) == [] and len(list(root.iterdir())) == 1


def test_many_savers_at_once_lose_and_double_nothing(root):
    def save(number):
        Memories(ProjectFolder(root)).save(Memory(f"Lesson {number % 6}"))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(save, range(18)))
    assert sorted(remembered(root)) == [f"Lesson {number}" for number in range(6)]


def test_the_store_is_private_and_versioned(call, home):
    call("save_memory", content="One.")
    assert (home / "memory").stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(home / "memory/memory.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade" in Project().call("recall_memory", query="one")["hint"]


def test_a_person_sees_what_is_saved_and_no_key_is(project, root, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_TOKEN", "planted-token-123")
    person = Typist("y")
    arguments = {"content": "Log in with planted-token-123", "everywhere": True}
    assert call_tool(Context(project, "model", person=person), "save_memory", arguments).ok
    assert person.requests[0].summary == "Remember a note for all your projects"
    assert remembered(root) == [person.requests[0].previews[0].text] == ["Log in with [redacted]"]


def test_what_a_model_noted_from_cells_is_withheld_under_schema(project, call):
    model = Context(project, "model", confirmed=True)
    noted = {"content": "Patient MARKER is an outlier.", "tags": ["MARKER"], "kind": "fact"}
    call_tool(model, "save_memory", noted | {"metadata": {"who": "MARKER"}})
    call("save_memory", content="Keep every outlier.", kind="fact")
    project.configure({"share": "schema"})

    outcome = call_tool(model, "recall_memory", {"query": "outlier"})
    assert "MARKER" in json.dumps(outcome.result) and "MARKER" not in json.dumps(outcome.shared)
    assert "Keep every outlier." in json.dumps(outcome.shared)
    memories = Memories(project)
    assert contents(memories.newest("fact")) == ["Keep every outlier."]
    assert contents(memories.relevant("outliers")) == ["Keep every outlier."]


@pytest.mark.slow
def test_the_command_lists_and_forgets(call, root):
    kept = call("save_memory", content="Red \x1b[31m\nline", everywhere=True)["memory_id"]
    wrong = call("save_memory", content="Mass is in stones.")["memory_id"]
    lines = cli("memory").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["ID", wrong, kept]
    assert lines[2].endswith(r"everywhere  Red \x1b[31m line")
    [found] = json.loads(cli("memory", "--search", "mass", "--json").stdout)
    assert found["id"] == wrong

    assert "readonly" in cli("memory", "forget", wrong, JUPYTER_AGENT_MODE="readonly").stderr
    done = cli("memory", "forget", "m-none", wrong)
    assert (done.returncode, done.stdout) == (1, f"Forgot {wrong}.\n")
    assert "`m-none`" in done.stderr
    assert len(remembered(root)) == 1
