import json
import runpy
from decimal import Decimal

import pytest
from click.testing import CliRunner

from jupyter_agent import read_table
from jupyter_agent.agent.evaluation import read_questions, states
from jupyter_agent.cli import main
from jupyter_agent.knowledge.memory import Memories
from jupyter_agent.testing import Call, Fault, Reply, ScriptedModel
from support.pages import CHECKOUT

QUESTIONS = """
[[questions]]
name = "total"
prompt = "add up @file:a.txt"
expect = [60]

[[questions]]
prompt = "who won?"
expect = ["North", 4.50]

[[questions]]
prompt = "refuse"
expect = [1]
"""


@pytest.fixture
def model(root, monkeypatch):
    (root / "a.txt").write_text("10 20 30")
    (root / "questions.toml").write_text(QUESTIONS)
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "unisolated")
    with ScriptedModel(provider="openai") as model:
        for name, value in model.environ.items():
            monkeypatch.setenv(name, value)
        yield model


def run(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


def test_each_question_is_scored_in_a_copy_that_lacks_the_answers(model, root, project, tmp_path):
    (root / "analysis").mkdir()
    (root / "analysis/PROFILE.md").write_text("Counts are in crates.")
    before = sorted(root.rglob("*"))
    model.add(
        Reply(
            Call("view_file", path="questions.toml"),
            Call("write_file", path="analysis/STATE.md", content="Left by the first."),
            Call("save_memory", content="Remember me.", kind="fact", everywhere=True),
        ),
        "It is **60**.",
        "North, with 4.56.",
        Reply("1", stop_reason="refusal"),
    )
    done = run("eval", "questions.toml", "--keep", str(tmp_path / "kept"))
    first, second, third, _, total = done.stdout.splitlines()
    assert first.startswith("right  total  2 requests") and "1 failed call" in first
    assert second.startswith("wrong  2 ") and second.endswith("the answer lacks 4.50")
    assert third.startswith("wrong  3 ") and "declined" in third
    assert "(scripted replies): 1 of 3 right · 4 requests · 1 failed call" in total and "$" in total
    assert "in crates" in model.requests[2].system
    assert not any(
        left in model.requests[2].text for left in ("Left by", "@file:a.txt", "Remember me")
    )
    assert (sorted(root.rglob("*")), Memories(project).all()) == (before, [])
    assert "[call] view_file" in (tmp_path / "kept/total/transcript.txt").read_text()


def test_json_for_chosen_questions(model):
    model.add("60")
    result = json.loads(run("eval", "questions.toml", "--json", "--only", "total").stdout)
    assert (result["right"], result["asked"], result["requests"]) == (1, 1, 1)
    assert result["cost"] == result["questions"][0]["cost"] > 0


def test_a_model_that_cannot_be_reached_gets_no_score(model):
    model.add(Fault.status(401))
    done = run("eval", "questions.toml")
    assert (done.exit_code, done.stdout) == (1, "") and "OPENAI_API_KEY" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("who won?", "who won in @file:b.csv?", "Question 2: There is no file `b.csv`"),
        ("expect = [1]", "expected = [1]", "needs a prompt"),
        ("expect = [1]", "expect = []", "needs a prompt"),
        ("expect = [1]", "expect = [nan]", "needs a prompt"),
        ("expect = [1]", 'expect = [""]', "needs a prompt"),
        ('"total"', '"2"', "two questions named `2`"),
        ('"total"', '"../up"', "name"),
        ("[60]", "[60", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_found_before_any_request(model, root, old, new, words):
    (root / "questions.toml").write_text(QUESTIONS.replace(old, new))
    done = run("eval", "questions.toml")
    assert (done.exit_code, model.requests) == (1, []) and words in done.stderr


@pytest.mark.parametrize(
    ("answer", "value", "expected"),
    [
        ("It is 5,076.02 g.", 5076, True),
        ("About 5,100 g.", 5076, False),
        ("12.345,67 €", Decimal("12345.67"), True),
        ("`0.871`", Decimal("0.871"), True),
        ("0.87", Decimal("0.871"), False),
        ("14.3%", Decimal("14.3"), True),
        ("-80", 80, False),
        ("1. Count\n```\nprint(1)\n```", 1, False),
        ("**köln** leads", "Köln", True),
        ("Northern", "North", False),
    ],
)
def test_what_counts_as_stating_a_value(answer, value, expected):
    assert states(answer, value) == expected


@pytest.mark.filterwarnings("ignore::jupyter_agent.tables.TableWarning")
def test_the_benchmarks_questions_are_those_that_pandas_computes(tmp_path):
    folder = CHECKOUT / "benchmarks/accuracy"
    runpy.run_path(str(folder / "make.py"))["make"](tmp_path)
    questions = read_questions(folder / "project/questions.toml")
    assert questions == read_questions(tmp_path / "questions.toml")
    assert (len(questions), sum(each.name.startswith("messy") for each in questions)) == (20, 10)
    for made in (tmp_path / "data").iterdir():
        kept = folder / "project/data" / made.name
        if made.suffix == ".xlsx":  # It holds the time at which it was made.
            assert read_table(kept).equals(read_table(made))
        else:
            assert kept.read_bytes() == made.read_bytes()


@pytest.mark.parametrize(
    ("entry", "status", "words"),
    [
        (Call("add", a=1234, b=5678), "ok", "called a tool in"),
        ("It is 6912.", "fail", "did not call the tool"),
        (Fault.status(401, "Wrong key scripted-model-key"), "fail", "Check OPENAI_API_KEY"),
        (Fault.status(503), "fail", "503"),
    ],
)
def test_the_doctor_makes_one_call_only_when_asked(model, project, entry, status, words):
    from jupyter_agent.cli.commands.doctor import _model

    model.add(entry)
    project.refresh()
    assert ([each.status for each in _model(project, False)], model.requests) == (["ok"], [])
    finding, *_ = _model(project, True)
    assert (finding.status, len(model.requests)) == (status, 1) and words in finding.message
    assert "scripted-model-key" not in finding.message
