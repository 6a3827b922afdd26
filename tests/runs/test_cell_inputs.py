"""A variable means in a cell what it meant in the notebook."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jupyter_agent.tools.actions.typed import inputs_of, run_cell

AGES = pd.DataFrame({"age": [3, 7, 15, 70, None]})
BANDS = AGES.assign(band=pd.cut(AGES.age, [0, 5, 10, 60, 100, 200]))
SIZES = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
DAYS = pd.date_range("2025-03-29", periods=3, tz="Europe/Paris")
SALES = pd.DataFrame({"shop": list("aab"), "year": [2024, 2025, 2024], "n": [1.5, 2.5, 3.5]})
UNCHANGED = {
    "years": pd.DataFrame({"revenue": [15.5, 42.5, 30.0]}, index=[2019, 2021, 2024]),
    "filtered": SALES[SALES.n > 2],
    "described": SALES.describe(),
    "daily": pd.DataFrame({"n": [1, 2, 3]}, index=DAYS),
    "bands": BANDS,
    "sizes": pd.DataFrame({"size": pd.Series(["large", "small", None], dtype=SIZES)}),
    "grades": pd.DataFrame({"g": pd.Categorical([1, 3, None], [3, 2, 1], ordered=True)}),
    "months": pd.DataFrame({"m": pd.PeriodIndex(["2025-01", None], freq="M")}),
    "days": pd.DataFrame({"d": pd.Categorical(DAYS[::-1], DAYS[::-1], ordered=True)}),
    "index_twice": pd.DataFrame({"index": [1, 2], "on": [True, False]}, index=["a", "a"]),
    "numbered": pd.DataFrame([[1, 2]], columns=[2024, 2025]),
    "mixed": pd.DataFrame({"x": [1, "n/a", 2.5, True, "1", np.nan, DAYS[0]]}),
    "turned": SALES.T,
    "with_total": pd.DataFrame({"n": [1, 2, 3]}, index=[2024, 2025, "Total"]),
    "date_column": pd.DataFrame({"d": [datetime.date(2025, 1, 2), None]}),
    "by_shop": SALES.groupby("shop").n.sum(),
    "by_both": SALES.groupby(["shop", "year"]).n.sum(),
    "by_band": BANDS.groupby("band", observed=False).age.mean(),
    "by_day": pd.Series([1, 2, 3], DAYS, name="n"),
    "a_row": SALES.iloc[0],
    "a_category": pd.Series(["large", "small"], dtype=SIZES),
    "dates": pd.Series([datetime.date(2025, 1, 2)]),
}
PICKLED = """import pickle
seen = {name: globals().get(name) for name in params}
pickle.dump((seen, params), open("output/seen.pickle", "wb"));
"""


def cell(study, code, kind="python", *inputs, **variables):
    study.variables |= variables
    typed = [*inputs, *(f"{name}=@var:{name}" for name in variables)]
    return run_cell(study.ctx(), "c", code, script_type=kind, inputs=typed).result


def received(study, *inputs, **variables):
    result = cell(study, PICKLED, "python", *inputs, **variables)
    assert result.get("success"), result
    return pickle.loads(Path(result["outputs"][0]["path"]).read_bytes())


def test_frames_and_series_keep_their_labels_and_categories(study):
    seen, params = received(study, **UNCHANGED)
    for name, sent in UNCHANGED.items():
        check = getattr(pd.testing, f"assert_{'series' if sent.ndim == 1 else 'frame'}_equal")
        check(seen[name], sent, check_freq=False, obj=name)
    assert params["by_shop"] == [4.0, 3.5]
    assert list(params["years"]["types"]) == ["revenue"]


def test_a_mixed_list_keeps_its_numbers_unless_it_is_stated_to_be_text(study):
    seen, params = received(study, "zips:string=@var:ids", ids=[2, "other"])
    assert (seen["ids"], seen["zips"], params["ids"]) == ([2, "other"], *[["2", "other"]] * 2)


@pytest.mark.parametrize("kind", ["python", "r"])
def test_a_column_that_can_only_arrive_as_text_is_named(study, rscript, kind):
    [warning] = cell(study, "1", kind, df=pd.DataFrame({"x": [1, "a", (1, 2)]}))["warnings"]
    assert warning.startswith("The column `x` of `df`")


def test_a_named_index_arrives_as_columns(study):
    sent = {
        "by_band": BANDS.groupby("band", observed=False).mean(),
        "pivoted": SALES.pivot(index="shop", columns="year", values="n").rename_axis(columns=None),
        "two_rows": SALES.groupby("shop").agg({"n": ["min", "max"]}),
    }
    seen, _ = received(study, **sent)
    for name, frame in sent.items():
        pd.testing.assert_frame_equal(seen[name], frame.reset_index(), obj=name)


@pytest.mark.slow
def test_they_also_arrive_where_there_is_no_pyarrow(study, request):
    study.on(request, "docker", "python_image")
    code = "print(years.revenue.idxmax(), bands.sort_values('band').age.tolist(), grades.g.max())"
    sent = {name: UNCHANGED[name] for name in ("years", "bands", "grades")}
    assert cell(study, code, **sent)["log"] == "2021 [3.0, 7.0, 15.0, 70.0, nan] 1\n"


def test_r_gets_row_names_factors_and_named_vectors(study, rscript):
    code = """cat(rownames(years)[which.max(years$revenue)], bands$age[order(bands$band)],
        levels(sizes$size), by_shop[["b"]], min, pi > 3, is.null(limit), basename(notes),
        sum(index_twice$on))"""
    sent = {name: UNCHANGED[name] for name in ("years", "bands", "sizes", "by_shop", "index_twice")}
    study.write("notes.md", "# Notes")
    result = cell(study, code, "r", "min=4", "pi=1", "notes=@file:notes.md", limit=None, **sent)
    warning, printed = result["log"].splitlines()
    assert warning.startswith("WARNING: `pi`")
    assert printed == "2021 3 7 15 70 NA small medium large 3.5 4 TRUE TRUE notes.md 1"


def test_r_gets_times_durations_and_every_digit(study, rscript):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2025-01-30", "2025-01-31", None]),
            "at": DAYS,
            "took": pd.to_timedelta(["10h", "-2h", "2D"]),
            "key": [2**53, 2**53 + 1, 100000],
        },
        index=[100000, 2, 3],
    )
    code = """cat(sum(df$day <= "2025-01-31", na.rm = TRUE), sum(df$at <= "2025-03-30"),
        format(df$at[3], "%d/%H"), as.numeric(df$took, units = "hours"), df$key, rownames(df)[1],
        format(max(days, na.rm = TRUE)), format(at[[3]], "%d/%H"), sum(took) / 3600, keys)"""
    series = {"days": frame.day, "at": frame["at"], "took": frame.took, "keys": frame.key}
    result = cell(study, code, "r", df=frame, **series)
    keys = "9007199254740992 9007199254740993 100000"
    assert result["log"].endswith(f"2 2 31/00 10 -2 48 {keys} 100000 2025-01-31 31/00 56 {keys}")
    assert [each.partition(" has ")[0] for each in result["warnings"]] == [
        "The column `key` of `df`",
        "The input `keys`",
    ]


def test_r_gets_times_without_a_zone_as_they_read(study, rscript):
    frame = pd.DataFrame({"t": pd.to_datetime(["2025-03-30 02:30", "2025-03-30 10:00"])})
    frame["india"] = frame.t.dt.tz_localize("+05:30")
    code = 'cat(sum(df$t > "2025-03-30 9:00"), format(df$t[1], "%R"), format(df$india[1], "%R"))'
    assert cell(study, code, "r", df=frame)["log"] == "1 02:30 02:30"


def test_other_labels_alone_are_another_input(study):
    code = "print(df.n.idxmax(), s.idxmax())"
    frame, series = pd.DataFrame({"n": [1, 2]}, [2019, 2021]), pd.Series([1, 2], ["a", "b"])
    assert cell(study, code, df=frame, s=series)["log"] == "2021 b\n"
    assert cell(study, code, df=frame.copy(), s=series.copy())["cached"]
    assert cell(study, code, df=frame.set_axis([1, 2]), s=series)["log"] == "2 b\n"
    assert cell(study, code, df=frame, s=series.set_axis(["b", "c"]))["log"] == "2021 c\n"


def test_polars_frames_arrive_as_pandas(study):
    size = pl.Series(["large", "small"], dtype=pl.Enum(["small", "medium", "large"]))
    frame = pl.DataFrame({"shop": ["a", "b"], "units": [40, None], "size": size})
    seen, _ = received(study, df=frame, lazy=frame.lazy(), column=frame["shop"])
    for name in ("df", "lazy"):
        assert (seen[name].units.sum(), seen[name].units.dtype) == (40, "Int64")
        assert seen[name].sort_values("size").shop.tolist() == ["b", "a"]
    assert seen["column"].tolist() == ["a", "b"]


def test_plain_values_arrive_under_their_names_unless_that_hides_a_builtin(study):
    study.write("notes.md", "# Notes")
    values = {"limit": None, "empty": [], "rates": {"a": 0.5}, "gaps": [1, None]}
    typed = ["minimum=4500", "max=3", "notes=@file:notes.md"]
    seen, params = received(study, *typed, array=np.array([1.5, np.nan]), **values)
    assert {name: seen[name] for name in values} == values
    assert (seen["minimum"], seen["max"], params["max"]) == (4500, None, 3)
    assert seen["notes"].read_text() == "# Notes"
    np.testing.assert_array_equal(seen["array"] * 2, [3, np.nan])


@pytest.mark.parametrize(
    ("kind", "code", "warned"),
    [
        ("python", "print(2 == id, max(1, 2), [max for max in 'a'], params['max'])", ["id"]),
        ("python", "id = params['id']\nprint(id)", []),
        ("r", "pi <- params$pi\ncat(10 * T, pi)", ["T"]),
        ("r", "cat(params$T, list(pi = 1)$pi)", []),
    ],
)
def test_reading_a_builtin_that_has_an_inputs_name_is_warned_of(study, rscript, kind, code, warned):
    result = cell(study, code, kind, "id=2", "max=3", "T=5", "pi=1")
    assert result["success"]
    assert [each.split("`")[1] for each in result.get("warnings", [])] == warned


def test_an_input_that_was_none_keeps_the_type_of_a_later_value(study):
    assert cell(study, "print([1, 2, 3][:limit])", limit=None)["log"] == "[1, 2, 3]\n"
    assert study.update("c", limit=2)["log"] == "[1, 2]\n"


def test_a_whole_number_may_be_followed_by_a_fraction_unless_its_type_was_stated(study):
    assert cell(study, "print(a, b)", "python", "a=1", "b:integer=2")["log"] == "1 2\n"
    assert study.update("c", a=1.5, b=2)["log"] == "1.5 2\n"
    assert "must be an integer" in study.update("c", a=1, b=2.5)["error"]


def test_what_cannot_arrive_as_it_is_is_refused(study):
    assert "keys must be text" in cell(study, "pass", by_year={2024: 1})["hint"]
    assert "cannot take" in cell(study, "pass", matrix=np.eye(2))["error"]
    assert 'params["max"]' in cell(study, "5 > max", "python", "max=3")["hint"]


def test_a_bare_path_is_its_file_unless_the_code_takes_it_as_text(study):
    study.write("data/t.csv", "a\n1\n2\n")
    assert cell(study, "print(t.a.sum())", "python", "t=data/t.csv")["log"] == "3\n"
    assert cell(study, "print(params['t'])", "python", "t=data/t.csv")["log"] == "data/t.csv\n"
    assert "`t` is text" in cell(study, "print(t.a.sum())", "python", "t=data/typo.csv")["hint"]


def test_a_list_that_a_shell_would_split_is_warned_of(study):
    assert "line break" in cell(study, "true", "shell", items=["a\nb", "c"])["warnings"][0]
    assert "warnings" not in cell(study, "true", "shell", items=["a b", "c"])
    assert cell(study, 'echo "$PARAM_D"', "shell", d={"a": 1})["log"] == '{"a": 1}\n'


def test_an_outputs_type_is_that_of_this_notebooks_run_while_another_batch_runs_the_node(study):
    code = '[ "$PARAM_N" = 1 ] || sleep 60\nprintf "a,b\\n1,2\\n" > output/s.csv'
    assert run_cell(study.ctx(), "first", code, script_type="shell", inputs=["n=1"]).ok
    elsewhere = study.ctx(notebook=None, wait="no")
    run_cell(elsewhere, "first", code, script_type="shell", inputs=["n=2"])
    result = cell(study, "print(t.b.sum())", "python", "t=@file:analysis/nodes/first/output/s.csv")
    assert result["log"] == "2\n"
    assert inputs_of(study.ctx(), "c")[0][0].type == "table"
