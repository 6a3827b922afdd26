"""Which results an answer's numbers are looked up in."""

from jupyter_agent.testing import Call
from support.recordings import DATA, run, script, total


def sources(turn):
    return {each.text: each.source and each.source.split("/")[2] for each in turn.numbers}


def test_a_number_is_linked_to_its_run_in_this_turn_or_an_earlier_one(analyst):
    first = analyst.ask("add up the 3 in @file:$path", *total("1. The 3 make 60, not 61."))
    assert sources(first) == {"60": "total", "61": None}
    assert (analyst.root / first.numbers[0].source).read_text() == "60\n"
    quiet = script("share", "printf 'share\\n0.4172\\n' > output/share.csv", DATA)
    second = analyst.ask("and its share?", quiet, run("share", data="a.txt"), "42% of 60.")
    assert sources(second) == {"42%": "share", "60": "total"}


def test_the_models_own_words_bear_out_nothing(analyst):
    turn = analyst.ask(
        "guess",
        script("guess", "echo done # 4711"),
        Call("get_script", script_id="guess"),
        Call("view_file", path="analysis/scripts/guess/main.sh"),
        Call("save_memory", content="It is 4711."),
        Call("recall_memory", query="4711"),
        "It is 4711.",
    )
    assert sources(turn) == {"4711": None}


def test_a_rewrite_is_given_the_tables_that_the_script_did_not_print(analyst, model):
    copy = script("copy", 'cp "$PARAM_DATA" output/rows.csv', DATA)
    analyst.ask("list @file:$path", copy, run("copy", data="a.txt"), "Listed.")
    analyst.restart(path="b.txt")
    assert sources(analyst.ask("list @file:$path", "From 300.")) == {"300": "copy"}
    assert "300\n400" in model.requests[-1].prompt
