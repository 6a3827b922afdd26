import importlib.util
import itertools
import json
import re
from collections.abc import Iterator
from typing import get_args

import jsonschema
import pandas as pd
import pydantic
import pytest
from anthropic import types
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from PIL import Image

from jupyter_agent.errors import UserError
from jupyter_agent.knowledge.memory import Memories, Memory
from jupyter_agent.testing import Call, Reply
from support.files import put


def skill(folder, name, mode):
    text = f"---\nname: {name}\ndescription: About {name}.\nmode: {mode}\n---\nBody of {name}."
    put(folder / "skills" / name / "SKILL.md", text)


def warnings(turn):
    return [step.text for step in turn.steps if step.type == "notice"]


def test_over_twenty_turns_each_request_extends_the_last_and_reads_it_from_cache(
    ask, conversation, model, kernel, project, ticks
):
    for n in range(20):
        kernel.variables[f"table{n}"] = pd.DataFrame({"mass": range(n)})
        Memories(project).save(Memory(f"Fact number {n}.", kind="fact"))
        conversation.configure({"mode": ("default", "readonly", "audit")[n % 3]})
        put(project.analysis / "PROFILE.md", f"Edition {n // 5}.")
        # Fifteen calls and their results are more blocks than a breakpoint looks back.
        calls = Reply(*(Call("tick", label=str(each)) for each in range(15 if n == 7 else 1)))
        ask(f"turn {n}", calls, "Done.")
        told = model.requests[-2].prompt
        assert f"table{n}: DataFrame {n} × 1 (mass)" in told
        assert f"Mode: {project.settings.mode}" in told
        assert n == 0 or f"Fact number {n}." in told
        assert f"Fact number {n - 1}." not in told
        assert ("Edition" in told) == (n in (5, 10, 15))
    for earlier, later in itertools.pairwise(model.requests):
        assert later.extends(earlier)
        if "cached_tokens" in later.usage:  # OpenAI's formats count those in the total too.
            assert later.usage["cached_tokens"] == max(earlier.usage.values())
        else:
            assert later.usage["cache_read_input_tokens"] == sum(earlier.usage.values())
    assert conversation.usage.cache_share > 0.9


def test_tools_and_system_layers_stay_under_40000_characters(ask, model):
    ask("hello", "Hello.")
    [request] = model.requests
    assert len(json.dumps(request.body["tools"], ensure_ascii=False) + request.system) < 40_000


@pytest.mark.parametrize("provider", ["anthropic"])
def test_requests_hold_only_what_the_sdk_declares(ask, conversation, model, root):
    Image.new("RGB", (1, 1)).save(root / "dot.png")
    conversation.configure({"effort": "low"})
    ask("look", Reply("Looking.", Call("view_file", path="dot.png"), Call("get_script")), "A dot.")
    body = model.requests[-1].body

    def check(value, declared):
        assert value.keys() <= declared.__annotations__.keys()

    check(body, MessageCreateParamsStreaming)
    check(body["thinking"], types.ThinkingConfigAdaptiveParam)
    check(body["output_config"], types.OutputConfigParam)
    assert body["model"] in get_args(get_args(types.Model)[0])
    for tool in body["tools"]:
        check(tool, types.ToolParam)
        jsonschema.Draft202012Validator.check_schema(tool["input_schema"])
    blocks = [*body["system"], *(block for each in body["messages"] for block in each["content"])]
    blocks += [inner for block in blocks for inner in block.get("content", [])]
    for block in blocks:
        check(block, getattr(types, block["type"].title().replace("_", "") + "BlockParam"))
    assert len({block["type"] for block in blocks}) == 5


@pytest.mark.parametrize("provider", ["openai", "openai-compatible"])
def test_requests_are_of_the_types_that_openais_sdk_declares(
    ask, conversation, model, root, provider
):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    Image.new("RGB", (1, 1)).save(root / "dot.png")
    conversation.configure({"effort": "low"})
    ask("look", Reply("Looking.", Call("view_file", path="dot.png"), Call("get_script")), "A dot.")
    body = model.requests[-1].body
    declared = (
        ResponseCreateParamsStreaming if provider == "openai" else CompletionCreateParamsStreaming
    )

    def whole(value):  # Pydantic checks an Iterable only as it is read, and drops unknown keys.
        if isinstance(value, dict):
            return {key: whole(each) for key, each in value.items()}
        return [*map(whole, value)] if isinstance(value, list | Iterator) else value

    adapter = pydantic.TypeAdapter(declared)
    assert whole(adapter.validate_python(body)) == body


def test_the_state_says_what_a_script_can_import_and_what_a_frame_holds(ask, model, kernel):
    kernel.variables["birds"] = pd.DataFrame({"species": ["a"], "mass": [1]}).set_index("species")
    ask("hello", "Hello.")
    told = model.requests[0].prompt
    has, lacks = re.search(r"- host: .* libraries it has (.*?), and lacks (.*)", told).groups()
    assert "pandas " + ".".join(pd.__version__.split(".")[:2]) in has
    assert ("seaborn" in lacks) == (importlib.util.find_spec("seaborn") is None)
    assert "birds: DataFrame 1 × 1 (mass) indexed by species" in told


def test_the_state_says_which_r_packages_a_template_has(ask, model, project, tmp_path):
    put(tmp_path / "env/bin/Rscript", "#!/bin/sh\n")
    (tmp_path / "env/bin/Rscript").chmod(0o755)
    (tmp_path / "env/conda-meta").mkdir()
    (tmp_path / "env/lib/R/library/dplyr").mkdir(parents=True)
    template = f'[templates.stats]\nruntime = "host"\nenvironment = "{tmp_path / "env"}"\n'
    put(project.root / "jupyter-agent.toml", template)
    project.refresh()
    ask("hello", "Hello.")
    [line] = re.findall("- stats: .*", model.requests[0].prompt)
    assert re.search("R packages it has .*dplyr.*, and lacks", line)


def test_state_is_sent_only_where_it_changed(ask, model, kernel, project):
    put(project.analysis / "STATE.md", "Halfway through.")
    kernel.variables |= {"password": "hunter2", "pd": pd}
    kernel.cells, kernel.error = ["x = 1 / 0"], ZeroDivisionError("division by zero")
    ask("one", "1")
    ask("two", "2")
    (project.analysis / "STATE.md").unlink()
    ask("three", "3")
    first, second, third = (request.prompt for request in model.requests)
    for part in ("Halfway", "password: str", "x = 1 / 0", "ZeroDivisionError: division"):
        assert part in first
    assert "hunter2" not in first
    assert "pd:" not in first
    assert second == "two"
    assert third == "<state>\n## Working notes (analysis/STATE.md)\nNone now.\n\n</state>\n\nthree"


def test_layers_come_most_stable_first(ask, conversation, model, project, home):
    skill(project.analysis, "house-style", "always")
    skill(project.analysis, "ours", "auto")
    skill(home, "mine", "auto")
    skill(home, "rare", "manual")
    put(project.analysis / "PROFILE.md", "A penguin lab. {{ 7 * 7 }}")
    Memories(project).save(Memory("Likes grams.", kind="preference"))
    ask("hello", "Hello.")
    identity, always, catalog, profile = conversation.sent()[0].system
    assert model.requests[0].system == f"{identity}\n\n{always}\n\n{catalog}\n\n{profile}"
    assert "careful data analyst" in identity
    assert "Body of house-style" in always
    assert catalog.index("About ours") < catalog.index("About mine")
    assert profile.index("A penguin lab. {{ 7 * 7 }}") < profile.index("Likes grams.")
    assert not any(word in model.requests[0].text for word in ("Body of ours", "About rare"))
    ask("/rare /ours do it", "Done.")
    assert all(f"Body of {name}" in model.requests[1].prompt for name in ("rare", "ours"))
    ask("/data/a.csv is where?", "Nowhere.")
    with pytest.raises(UserError, match="Did you mean 'rare'"):
        ask("/rar do it")


@pytest.mark.parametrize(("kind", "tokens"), [("fact", 12_000), ("preference", 8_000)])
def test_the_profile_keeps_the_newest_within_its_budget(ask, conversation, project, kind, tokens):
    for n in range(30):
        Memories(project).save(Memory(f"number{n}: " + "word " * 400, kind=kind))
    ask("hello", "Hello.")
    profile = conversation.sent()[0].system[-1]
    assert tokens * 2.5 < len(profile) < tokens * 3.1
    assert "number29:" in profile
    assert "number0:" not in profile


def test_a_layer_that_fails_is_left_out_with_one_warning(ask, model, project, tmp_path):
    put(tmp_path / "private.txt", "OUTSIDE")
    put(project.analysis / "STATE.md", "Still here.")
    (project.analysis / "PROFILE.md").symlink_to(tmp_path / "private.txt")
    [warning] = warnings(ask("one", "1"))
    assert "PROFILE.md" in warning
    assert "OUTSIDE" not in model.requests[0].text
    assert "Still here." in model.requests[0].prompt
    assert warnings(ask("two", "2")) == []


def test_a_forgotten_memory_is_taken_back_once(ask, model, project):
    memory, _ = Memories(project).save(Memory("Masses are in ounces.", kind="fact"))
    ask("one", "1")
    Memories(project).forget(memory.id)
    ask("two", "2")
    ask("three", "3")
    assert [f"{memory.id} was forgotten" in r.prompt for r in model.requests] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("allow", ["write", ""])
def test_an_error_brings_its_lesson_and_a_second_one_asks_for_it_if_it_can_be_saved(
    ask, conversation, model, project, allow
):
    conversation.configure({"allow": allow})
    Memories(project).save(Memory("There is no file ledger.csv: it was renamed to books.csv."))
    ask("one", Call("view_file", path="ledger.csv"), "Missing.")
    ask("two", Call("view_file", path="ledger.csv"), Call("view_file", path="ledger.csv"), "No.")
    assert "books.csv" in model.requests[1].prompt
    nudged = ["come twice" in request.prompt for request in model.requests]
    assert nudged == [False, False, False, bool(allow), False]


def test_references_are_explained_and_the_prompt_arrives_as_typed(ask, model, kernel, root):
    put(root / "data/q 3.csv", "a\n1\n")
    kernel.variables |= {"name": "data/q 3.csv", "cutoff": 0.05}
    prompt = "is {x} or $x over @var:cutoff in @file:$name on @container:host?"
    ask(prompt, "No.")
    told = model.requests[0].prompt
    assert told.endswith(f"\n\n{prompt}")
    assert "@file:$name is the file `data/q 3.csv`" in told
    assert "@var:cutoff is a variable: float = 0.05" in told


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("see @file:pengins.csv", "Did you mean 'penguins.csv'"),
        ("see @var:nope", "no variable `nope`"),
        ("see @analysis_node:nope", "no node `nope`"),
        ("see @container:hots", "Did you mean 'host'"),
        (" \n", "empty"),
    ],
)
def test_a_bad_prompt_fails_before_any_request(ask, model, root, prompt, words):
    put(root / "penguins.csv", "a\n")
    with pytest.raises(UserError, match=words):
        ask(prompt)
    assert model.requests == []


def test_only_a_person_can_name_a_file_outside(ask, tmp_path):
    for name in ("named", "other"):
        put(tmp_path / f"{name}.txt", name)
    turn = ask(
        f"read @file:{tmp_path}/named.txt",
        Call("run_subagent", agent_type="explore", task=f"@file:{tmp_path}/other.txt"),
        "Report.",
        Reply(*(Call("view_file", path=f"{tmp_path}/{name}.txt") for name in ("named", "other"))),
        "Done.",
    )
    assert [call.ok for call in turn.calls[1:]] == [True, False]


def test_under_share_schema_the_notebook_gives_away_no_value(ask, conversation, model, kernel):
    conversation.configure({"share": "schema"})
    kernel.variables |= {"who": "MARKER", "people": pd.DataFrame({"name": ["MARKER"]})}
    kernel.cells, kernel.error = ["who = 'MARKER'"], KeyError("MARKER")
    ask("find @var:who in @var:people", "Done.")
    assert "MARKER" not in model.requests[0].text
    assert all(part in model.requests[0].prompt for part in ("1 × 1 (name)", "KeyError"))


def test_a_lone_surrogate_does_no_harm(ask):
    assert ask("what is caf\udce9.csv?", "A file.").text == "A file."


def test_schemas_go_without_the_patterns_that_local_servers_refuse(ask, conversation):
    turn = ask("go", Call("run_subagent", agent_type="explore", task=" "), "Done.")
    schemas = {tool.name: tool.input_schema for tool in conversation.sent()[0].tools}
    assert "pattern" not in schemas["run_subagent"]["properties"]["task"]
    assert "pattern" in schemas["list_files"]["properties"]
    assert "Wrong arguments" in turn.calls[0].result["error"]
