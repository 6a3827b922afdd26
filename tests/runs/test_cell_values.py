"""What a cell says about its results: the values that it glues, and its own warnings."""

import json

import pytest

from jupyter_agent.errors import WITHHELD
from jupyter_agent.runs.log_lines import script_warnings
from jupyter_agent.runs.reading import get_run
from jupyter_agent.tools.actions.typed import run_cell
from jupyter_agent.tools.dispatcher import call_tool

GLUED = {
    "total": 30.5,
    "count": 3,
    "best": "nörth",
    "up": True,
    "day": "2025-03-01",
    "nothing": None,
    "gap": None,
    "top": ["a", "b"],
    "by_shop": {"a": 1, "b": 2},
    "rows": [{"shop": "a", "n": 1}, {"shop": "b", "n": 2}],
}
PYTHON = """import numpy as np, pandas as pd
d = pd.DataFrame({"shop": ["a", "b"], "n": [1, 2]})
glue("total", 0)
glue("total", np.float32(30.5))
glue("count", d.n.sum())
glue("best", "nörth")
glue("up", d.n.sum() > 0)
glue("day", pd.Timestamp("2025-03-01"))
glue("nothing", pd.NA)
glue("gap", np.nan)
glue("top", d.shop)
glue("by_shop", d.groupby("shop").n.sum())
glue("rows", d)
"""
R = """d <- data.frame(shop = c("a", "b"), n = 1:2)
glue("total", 0)
glue("total", 30.5)
glue("count", sum(d$n))
glue("best", factor("nörth"))
glue("up", sum(d$n) > 0)
glue("day", as.Date("2025-03-01"))
glue("nothing", NULL)
glue("gap", NaN)
glue("top", d$shop)
glue("by_shop", tapply(d$n, d$shop, sum))
glue("rows", d)
"""


def cell(study, code, kind="python"):
    return run_cell(study.ctx(), "c", code, script_type=kind).result


def warnings_of(study, result):
    return [each.text for each in script_warnings(get_run(study.project, result["run_id"]))]


@pytest.mark.parametrize(("kind", "code"), [("python", PYTHON), ("r", R)], ids=["python", "r"])
def test_glued_values_are_in_the_result_also_from_the_cache(study, rscript, kind, code):
    first, again = cell(study, code, kind), cell(study, code, kind)
    assert first["values"] == again["values"] == GLUED, first["log"]
    assert again["cached"]
    assert [each["name"] for each in first["outputs"]] == ["values.json"]


@pytest.mark.parametrize(
    ("kind", "code", "says"),
    [
        ("python", "glue('two words', 1)", "needs a name"),
        ("python", "glue('x', list(range(101)))", "`x`: it has 101 items"),
        ("python", "glue('x', print)", "`x`: it is a builtin_function_or_method"),
        ("python", "glue('x', [[[1]]])", "nested"),
        ("python", "for n in range(99): glue(f'x{n}', 'x' * 2000)", "100 kB"),
        ("python", "glue('x', {1: 'a', '1': 'b'})", "the same as text"),
        ("r", "glue('x', 1:101)", "`x`: it has over 100 items"),
        ("r", "glue('x', print)", "`x`: it is a function"),
    ],
)
def test_a_value_that_cannot_be_glued_stops_the_script_at_its_line(
    study, rscript, kind, code, says
):
    error = cell(study, f"# first\n{code}", kind)["error"]
    assert error.startswith("line 2: ") and says in error


def test_a_glued_values_shape_and_digits_do_not_depend_on_its_rows(study):
    code = """import pandas as pd
d = pd.DataFrame({"shop": list("abb"), "n": [3, 2, 2]})
glue("first", d.shop[d.n > 2])
glue("last", d.shop[d.n < 3])
glue("rows", d.tail(1))
glue("counts", d.n.value_counts())
glue("unnamed", d.n.rename(None).value_counts())
glue("years", pd.Series({2024: 5, 2025: 6}))
glue("time", pd.Timestamp("2025-01-01 00:00:00.5"))
glue("small", pd.Series([0.1], dtype="float32"))
glue("small_rows", pd.DataFrame({"x": [0.1]}, dtype="float32"))
glue("shops", d.groupby("shop").shop.count().to_frame())"""
    assert cell(study, code)["values"] == {
        "first": ["a"],
        "last": ["b", "b"],
        "rows": [{"shop": "b", "n": 2}],
        "counts": {"2": 2, "3": 1},
        "unnamed": {"2": 2, "3": 1},
        "years": {"2024": 5, "2025": 6},
        "time": "2025-01-01T00:00:00.500000",
        "small": [0.1],
        "small_rows": [{"x": 0.1}],
        "shops": [{"shop_label": "a", "shop": 1}, {"shop_label": "b", "shop": 2}],
    }


def test_any_script_may_write_its_values_and_a_bad_file_is_named(study):
    assert study.node("""echo '{"a": NaN, "b": 2}' > output/values.json""")["values"] == {
        "a": None,
        "b": 2,
    }
    result = study.node("echo '[1]' > output/values.json", name="list")
    assert (result["success"], result["values"]) == (True, {})
    assert "values.json: it is not an object" in result["warnings"][0]


def test_under_schema_the_model_gets_the_names_and_no_value_warning_or_message(study):
    code = "import warnings\nglue('total', 4711)\nwarnings.warn(str(4711))\nint(f'x{4711}')"
    assert "4711" in cell(study, code)["error"]
    study.project.configure({"share": "schema"})
    sent = call_tool(study.ctx(), "run_analysis_node", {"analysis_node_id": "c"}).shared
    assert (sent["values"], sent["error"]) == ({"total": WITHHELD}, "line 4: ValueError.")
    assert len(sent["warnings"]) == 1
    assert "4711" not in json.dumps([sent["warnings"], sent["log"]])


WARNING = """import logging, warnings
import numpy as np, pandas as pd
warnings.warn("two stores\\nare missing", stacklevel=2)
np.array([1.0]) / 0
pd.to_datetime(pd.Series(["1 x", "2 y"]), errors="coerce")
logging.warning("few rows")
print("WARNING: said so")
print("a WARNING: in passing")
"""


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("python", WARNING),
        (
            "r",
            'warning("two stores\\nare missing")\n.Deprecated("new")\nx <- as.integer("x")\n'
            'f <- function() warning("few rows")\nf()\nmessage("WARNING: said so")',
        ),
    ],
    ids=["python", "r"],
)
def test_a_scripts_own_warnings_are_kept_and_its_libraries_are_not(study, rscript, kind, code):
    expected = ["two stores are missing", "few rows", "said so"]
    assert warnings_of(study, cell(study, code, kind)) == expected
    again = cell(study, code, kind)
    assert (again["cached"], again["warnings"]) == (True, expected)


def test_warnings_are_found_in_any_script_however_long_its_log(study):
    code = (
        "import warnings\nwarnings.warn('early')\nprint('x\\n' * 10**6 + 'WARNING: late', end='')"
    )
    assert warnings_of(study, study.node(code, kind="python")) == ["early", "late"]
    many = warnings_of(study, study.node("seq -f 'WARNING: %g' 500", name="many"))
    assert len(many) == 21 and "more warnings" in many[-1]


def test_the_package_glue_does_not_hide_ours(study, rscript):
    code = """if (!require(glue, quietly = TRUE)) quit()
f <- function(n) glue("{n} of {m}", m = 3)
glue("total", 42)
glue("said", as.character(f(2)))"""
    result = cell(study, code, "r")
    if "no package called" in result["log"]:
        pytest.skip("R has no package glue.")
    assert result["values"] == {"total": 42, "said": "2 of 3"}
