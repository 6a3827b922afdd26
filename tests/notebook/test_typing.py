"""From what a person types to what a magic gets."""

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from jupyter_agent.errors import UserError
from jupyter_agent.notebook.lines import is_our_script_line, pairs, parse, parse_prompt, run_line
from jupyter_agent.notebook.transformers import ProtectCells, protect_lines


def ipython():
    manager = TransformerManager()
    manager.cleanup_transforms[:0] = [ProtectCells(), protect_lines]
    return manager


def magic_calls(source):
    """The arguments of each magic that a cell would call."""
    return [
        tuple(ast.literal_eval(argument) for argument in node.args)
        for node in ast.walk(ast.parse(ipython().transform_cell(source)))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "").endswith("_magic")
    ]


@pytest.mark.parametrize(
    "prompt",
    [
        "which is heaviest?",
        "really??",
        "what's in {x} and $x (or ${y}",
        'the 5" pipes # and the rest?',
        "an open ''' quote",
        "哪个最重？ why?",
        "look in C:\\",
    ],
)
def test_a_prompt_arrives_as_typed(prompt):
    assert magic_calls(f"%agent {prompt}") == [("agent", prompt)]


@pytest.mark.parametrize("space", ["\u00a0", "\u3000", " \u202f"])
def test_any_space_may_follow_the_magic(space):
    assert magic_calls(f"%agent{space}why?") == [("agent", "why?")]
    assert magic_calls(f"%%agent{space}--new\nwhy?") == [("agent", "--new", "why?\n")]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("answer = %agent which is best?", "--into answer which is best?"),
        ("if True:\n    x=%agent what's a = b?", "--into x what's a = b?"),
        ("x = %agent --into y why?", "--into y why?"),
        ("all['a b'] = %agent why?", "why?"),
        ("\u3000x\u00a0=\u00a0%agent why?", "--into x why?"),
    ],
)
def test_an_assigned_prompt_is_sent(source, line):
    assert magic_calls(source) == [("agent", line)]


def test_an_assignment_within_a_string_is_left_alone():
    assert magic_calls('"""\nx = %agent why?\n"""') == []
    assert magic_calls('print("x = %agent why?")') == []


def test_prompts_among_code_keep_their_places():
    source = "for x in 'ab':\n    %agent what's (this?\n%agent_run @script:a \\\n   q=why?\n1 / 0\n"
    assert set(magic_calls(source)) == {
        ("agent", "what's (this?"),
        ("agent_run", "@script:a q=why?"),
    }
    assert ipython().transform_cell(source).splitlines()[4] == "1 / 0"


@pytest.mark.parametrize(
    "source",
    [
        "%agent?",
        'text = """\n%agent why?\n"""',
        "!echo it's\ntext = '''\n%agent why?\n'''",
        "rest = (7\n%agent + 1)",
        "%%writefile notes.txt\n%agent why?",
        "%%script false --no-raise-error\n%agent why?",
    ],
)
def test_what_is_not_a_prompt_is_left_to_ipython(source):
    assert ipython().transform_cell(source) == TransformerManager().transform_cell(source)


def test_a_cell_keeps_what_looks_like_a_pasted_session():
    body = ">>> df.mean()\n... and so on\nIn [3]: why?\n"
    assert magic_calls(f"%%agent --new\n{body}") == [("agent", "--new", body)]
    assert magic_calls(f"%%script --name a\n{body}") == [("script", "--name a", body)]


def test_a_terminal_knows_when_a_prompt_is_complete():
    assert ipython().check_complete("%agent what's (this?")[0] == "complete"
    assert ipython().check_complete("%%agent\nfirst line")[0] == "incomplete"


def test_only_leading_words_are_options():
    options, prompt = parse_prompt("--into r --fresh /eda what does  --new do?", "And -x?\n")
    assert (options.into, options.fresh, options.new) == ("r", True, False)
    assert prompt == "/eda what does  --new do?\nAnd -x?"
    assert parse_prompt("-- --new means what?")[1] == "--new means what?"
    assert parse_prompt("-5 is the mean?")[1] == "-5 is the mean?"


@pytest.mark.parametrize(
    ("read", "said"),
    [
        (lambda: parse_prompt("--nwe hello"), "Did you mean '--new'"),
        (lambda: parse_prompt("--into"), "cannot be a variable's name"),
        (lambda: parse_prompt("--into class why"), "`class` cannot be a variable's name"),
        (lambda: parse("script", "--name a --type perl"), "invalid choice"),
        (lambda: parse("agent_run", ""), "required: REF"),
        (lambda: parse("agent_run", "@script:a who=O'Neil"), "never closed"),
        (lambda: pairs(["mode"], "KEY=VALUE"), "`mode` is not KEY=VALUE"),
    ],
)
def test_a_wrong_line_says_what_is_wrong(read, said):
    with pytest.raises(UserError, match=said):
        read()


def test_options_and_values_mix_in_any_order():
    options = parse("agent_run", r'@script:a n=#1 --force re=\d+ f=@file:"my data.csv" --into r')
    assert options.values == ["n=#1", r"re=\d+", "f=@file:my data.csv"]
    assert (options.force, options.into) == (True, "r")


@pytest.mark.parametrize(
    ("line", "ours"),
    [
        ("--name a", True),
        ("--type r --name=a", True),
        ("", False),
        ("false --no-raise-error", False),
        ("docker run -i --name box alpine", False),
        ("--out text docker run --name box alpine", False),
    ],
)
def test_whose_script_magic_it_is(line, ours):
    assert is_our_script_line(line) is ours


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(alphabet="an\n\t\u2028 中'\"\\$?#{}=(-", max_size=12))
def test_a_forms_line_reads_back(value):
    [(magic, line)] = magic_calls(run_line("@script:a", {"q": value}))
    assert pairs(parse(magic, line).values) == {"q": value}
