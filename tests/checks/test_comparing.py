"""Each kind of fault is named, and ordinary months raise no alarm. All the data are seeded."""

import itertools

import numpy as np
import pandas as pd
import pytest

from jupyter_agent.checks.compare import compare
from jupyter_agent.checks.format import Profile
from jupyter_agent.checks.profile import profile
from jupyter_agent.checks.table import Table
from jupyter_agent.checks.used import used_columns
from jupyter_agent.tables import write_clean_copies

STORES = ["Leeds", "York", "Bath", "Hull", "Derby", "Ely", "Wells", "Truro"]
PRICES = {"tea": 2.5, "cake": 4.0, "beans": 11.0, "grinder": 60.0, "ice cream": 3.0}


def sales(month, rows=600):
    """With seasons, growth, a few blanks, passing labels, and new ids, dates and notes."""
    random = np.random.default_rng([month, rows])
    season = np.sin(month * np.pi / 6)
    count = random.poisson(rows * (1 + 0.2 * season) * 1.005**month)
    start = pd.Timestamp("2021-01-01") + pd.DateOffset(months=month)
    weights = np.array([6, 5, 3, 1, 3 + 2 * season])
    product = random.choice(list(PRICES), count, p=weights / weights.sum())
    units = random.geometric(0.4, count)
    prices = np.array([PRICES[each] for each in product]) * 1.015**month * (1 + 0.4 * season)
    return pd.DataFrame(
        {
            "order": np.arange(count) + 1 + 5000 * month,
            "date": start + pd.to_timedelta(random.integers(0, 28, count), "D"),
            "month": start.strftime("%B"),
            "week": random.integers(1, 5, count) + 4 * (month % 12),
            "batch": [f"B-{month * 9 + each:03}" for each in random.integers(0, 9, count)],
            "store": random.choice(STORES, count, p=np.arange(12, 4, -1) / 68),
            "till_id": random.integers(1, 5, count),
            "product": np.where(random.random(count) < 0.02, f"special {start:%b%y}", product),
            "customer": [f"c{each}" for each in random.zipf(1.2, count) % 5000],
            "member": random.choice(["yes", "no"], count),
            "units": units,
            "revenue": (units * prices * random.lognormal(0, 0.1, count)).round(2),
            "discount": np.where(random.random(count) < 0.7, np.nan, random.random(count)),
            "note": [f"called back about parcel {each}" for each in random.random(count)],
        }
    )


def panel(month):
    """A row for each store and week."""
    random = np.random.default_rng(month)
    rows = itertools.product(STORES[:4], range(4))
    return pd.DataFrame(
        {"store": store, "week": 4 * month + week, "revenue": random.lognormal(8, 0.3)}
        for store, week in rows
    )


def wide(month):
    random = np.random.default_rng(month)
    values = random.lognormal(np.arange(150) % 9, 0.2 + np.arange(150) % 4 * 0.6, (60, 150))
    frame = pd.DataFrame(values).add_prefix("m")
    return frame.assign(site=random.choice(STORES[:4], 60))


@pytest.fixture
def table(tmp_path):
    numbers = itertools.count()

    def table(frame):
        path = tmp_path / f"{next(numbers)}.parquet"
        write_clean_copies(frame, tmp_path / "table.csv", path)
        return Table(path)

    return table


@pytest.fixture
def recorded(table):
    def recorded(frame, **options):
        made = profile(table(frame), list(frame.columns), **options)
        return Profile.model_validate_json(made.model_dump_json())

    return recorded


def where(frame, column, rows, values):
    return frame.assign(**{column: frame[column].mask(rows, values)})


def in_pence(frame, rows):
    return where(frame, "revenue", rows, frame.revenue * 100)


def some(frame, share):
    return np.random.default_rng(0).random(len(frame)) < share


FAULTS = {
    "`revenue` has changed type: it holds text such as '£": lambda f: f.assign(
        revenue=f.revenue.map("£{}".format)
    ),
    "`date` has changed type: it holds numbers": lambda f: f.assign(date=45000),
    "`revenue` is blank in": lambda f: where(f, "revenue", some(f, 0.1), np.nan),
    "`store` is blank in": lambda f: where(f, "store", some(f, 0.1), ""),
    "`discount` is blank in": lambda f: f.assign(discount=None),
    "the table has 250 rows": lambda f: f.head(250),
    "the table has 0 rows": lambda f: f.head(0),
    "the table has 1,300 rows": lambda f: sales(1, 2000).head(1300),
    "1 row is an exact copy": lambda f: pd.concat([f, f.head(1)]),
    "40 rows are exact copies": lambda f: pd.concat([f, f.head(40)]),
    "`order` is repeated in 2 rows": lambda f: pd.concat([f, f.head(2).assign(units=9)]),
    "'YES' for 'yes'": lambda f: where(f, "member", some(f, 0.05) & (f.member == "yes"), "YES"),
    "'York ' for 'York'": lambda f: f.replace("York", "York "),
    "'ice-cream' for 'ice cream'": lambda f: f.replace("ice cream", "ice-cream"),
    "`store` has no rows for 'Truro'": lambda f: f[f.store != "Truro"],
    "New in that column: 'Kingston'": lambda f: f.replace("Hull", "Kingston"),
    "`till_id` has no rows for '4'": lambda f: f[f.till_id != 4],
    "`member` has new labels in": lambda f: where(f, "member", some(f, 0.4), "unknown"),
    "times larger than before: a typical": lambda f: f.assign(revenue=f.revenue * 10),
    "times smaller than before: a typical": lambda f: f.assign(revenue=f.revenue / 1000),
    "larger than before where `store` is 'Ely'": lambda f: in_pence(f, f.store == "Ely"),
    "where `store` is 'Bath', 'Leeds', 'York'": lambda f: in_pence(f, f.store.isin(STORES[:3])),
    "where `till_id` is '2'": lambda f: in_pence(f, f.till_id == 2),
    "`units` is far larger than before in 1 row": lambda f: where(f, "units", f.index == 3, 99999),
    "`revenue` is zero in": lambda f: f.assign(revenue=0.0),
    "`revenue` has changed sign": lambda f: f.assign(revenue=-f.revenue),
    "zero or blank in every row where `store` is 'Ely'": lambda f: where(
        f, "revenue", f.store == "Ely", 0
    ),
    "changed sign where `store` is 'Ely'": lambda f: where(
        f, "revenue", f.store == "Ely", -f.revenue
    ),
}


@pytest.mark.parametrize("sentence", FAULTS)
def test_a_fault_is_named_and_nothing_else_is(recorded, table, sentence):
    [found] = compare(recorded(sales(0)), table(FAULTS[sentence](sales(1))))
    assert sentence in found.text
    assert not any(label in found.discreet for label in [*STORES, "yes", "£", "typical"])


@pytest.mark.parametrize(
    ("sentence", "fault"),
    [
        ("`store` has no rows for 'Hull'", lambda f: f[f.store != "Hull"]),
        ("where `store` is 'York'", lambda f: in_pence(f, f.store == "York")),
        ("2 rows are exact copies", lambda f: pd.concat([f, f.head(2)])),
        ("`store`, `week` is repeated", lambda f: pd.concat([f, f.head(1).assign(revenue=3000)])),
    ],
)
def test_a_fault_shows_in_sixteen_rows(recorded, table, sentence, fault):
    [found] = compare(recorded(panel(0)), table(fault(panel(1))))
    assert sentence in found.text


def takings(month, stores, weights=None, rows=4000):
    """With a few zeros and refunds."""
    random = np.random.default_rng(month)
    signs = random.choice([1, 0, -1], rows, p=[0.95, 0.04, 0.01])
    return pd.DataFrame(
        {
            "order": np.arange(rows) + 10_000 * month,
            "store": random.choice(stores, rows, p=weights),
            "revenue": signs * random.lognormal(3, 0.5, rows).round(2),
        }
    )


@pytest.mark.parametrize(
    "stores",
    [
        ["Store 2001", "Store 2002", "Store 2003"],
        ["W01", "W02", "W03"],
        [101, 102, 103],
    ],
)
def test_a_small_store_is_checked_whatever_it_is_called(recorded, table, stores):
    january, february = (takings(month, stores, [0.5, 0.48, 0.02]) for month in (1, 2))
    then, is_small = recorded(january), february.store == stores[2]
    assert compare(then, table(february)) == []
    for faulty in (february[~is_small], in_pence(february, is_small)):
        [found] = compare(then, table(faulty))
        assert f"'{stores[2]}'" in found.text


@pytest.mark.parametrize(
    ("sentence", "fault"),
    [
        ("`revenue` is zero in 4,000", lambda f: f.assign(revenue=0.0)),
        ("changed sign in nearly every row", lambda f: f.assign(revenue=-f.revenue)),
        ("'S01' for 'S1'", lambda f: f.replace("S1", "S01")),
        ("has no rows for 'S2'", lambda f: f[f.store != "S2"]),
    ],
)
def test_a_fault_shows_among_zeros_refunds_and_a_long_label(recorded, table, sentence, fault):
    stores = ["S1", "S2", "S3", "S4", "Head office" * 6]
    [found] = compare(recorded(takings(1, stores)), table(fault(takings(2, stores))))
    assert sentence in found.text


def test_a_store_is_missed_though_its_label_was_not_kept(recorded, table):
    stores = [f"shop {number}" for number in range(70)]
    then, february = recorded(takings(1, stores)), takings(2, stores)
    unkept = next(each for each in stores if each not in then.columns["store"].labels.rows)
    assert compare(then, table(february)) == []
    [found] = compare(then, table(february[february.store != unkept]))
    assert "`store` has 69 labels, and had 70" in found.text


def test_a_table_whose_rows_often_repeat_was_loaded_twice(recorded, table):
    def till(month, rows):
        columns = np.random.default_rng(month).integers(0, [28, 6, 8], (rows, 3))
        return pd.DataFrame(columns, columns=["day", "lane", "price"])

    then, february = recorded(till(1, 3000)), till(2, 2700)
    assert compare(then, table(february)) == []
    [found] = compare(then, table(pd.concat([february, february])))
    assert "loaded twice" in found.text


@pytest.mark.parametrize(
    "labels",
    [("Payroll January", "Payroll February"), ("s_jan.csv", "s_feb.csv"), ("janvier", "février")],
)
def test_a_label_that_names_its_month_is_expected_to_change(recorded, table, labels):
    january, february = (pd.DataFrame({"run": each, "n": range(50)}) for each in labels)
    assert compare(recorded(january), table(february)) == []


def test_a_rate_for_a_day_is_an_amount(recorded, table):
    rates = pd.DataFrame({"day_rate": np.random.default_rng(0).integers(120, 300, 60)})
    [found] = compare(recorded(rates), table(rates * 100))
    assert "times larger" in found.text


def test_a_lookup_table_keeps_no_label_and_notices_a_second_row_for_a_key(recorded, table):
    stores = pd.DataFrame({"store": STORES, "manager": list("abcdefgh")})
    then = recorded(stores)
    assert "Leeds" not in then.model_dump_json()
    [found] = compare(then, table(pd.concat([stores, stores.head(1).assign(manager="z")])))
    assert "`store` is repeated in 1 row" in found.text


def test_one_store_in_pence_shows_though_the_work_does_not_use_the_stores(table):
    then = profile(table(sales(0)), ["revenue"])
    february = sales(1)
    [found] = compare(then, table(in_pence(february, february.store == "Leeds")))
    assert "`revenue` is far larger" in found.text and "Leeds" not in then.model_dump_json()


@pytest.mark.parametrize(
    "make",
    [sales, lambda month: sales(month, 60), panel, wide],
    ids=["sales", "few", "panel", "wide"],
)
def test_fifty_ordinary_months_raise_at_most_one_alarm(recorded, table, make):
    months = [table(make(month)) for month in range(1, 51)]
    for named in (True, False):
        then = recorded(make(0), named=named)
        alarms = [each.text for month in months for each in compare(then, month)]
        assert len(alarms) <= 1, alarms


@pytest.mark.parametrize(
    ("sentence", "fault"),
    [
        ("`store` has 7 labels, and had 8", lambda f: f[f.store != "Truro"]),
        ("`member` has other spellings", lambda f: where(f, "member", some(f, 0.1), "YES")),
        ("`member` has 3 labels, and had 2", lambda f: where(f, "member", some(f, 0.4), "?")),
        ("for 1 label of `store`", lambda f: in_pence(f, f.store == "Ely")),
    ],
)
def test_without_labels_the_checks_give_counts(recorded, table, sentence, fault):
    then = recorded(sales(0), named=False)
    assert not any(label in then.model_dump_json() for label in [*STORES, *PRICES])
    [found] = compare(then, table(fault(sales(1))))
    assert sentence in found.text and found.text == found.discreet


def test_a_profile_stays_small_and_keeps_only_labels_of_several_rows(recorded):
    labels = [f"shop {number}" for number in range(200) for _ in range(4)]
    frame = pd.DataFrame({"shop": labels, "who": ["Rare", "Rare", *["Usual"] * 798]})
    then = recorded(
        frame.join(pd.DataFrame(np.random.default_rng(0).random((800, 60))).add_prefix("m"))
    )
    assert len(then.columns["shop"].labels.rows) == 50
    assert list(then.columns["who"].labels.rows) == ["Usual"]
    assert len(then.model_dump_json()) < 40_000


def test_a_very_large_table_is_checked_by_a_sample(recorded, table, monkeypatch):
    monkeypatch.setattr("jupyter_agent.checks.table.MOST_CELLS", 30_000)
    monkeypatch.setattr("jupyter_agent.checks.table.SAMPLE", 2000)
    then, february = recorded(sales(0, 9000)), sales(1, 9000).sort_values("store", kind="stable")
    assert then.rows < 2500 < then.sampled_from and compare(then, table(february)) == []
    [found] = compare(then, table(in_pence(february, february.store == "York")))
    assert "'York'" in found.text and "From a sample" in found.text
    [found] = compare(then, table(sales(1, 3000)))
    assert f"the recorded one had {then.sampled_from:,}" in found.text


@pytest.mark.parametrize(
    ("code", "made", "used"),
    [
        ("# not the note\nd.groupby('shop name').count().units", [], ["shop name", "units"]),
        ("d.dropna().to_csv(out)", ["note", "2025-01-31"], ["note"]),
        ("d.describe()", [], ["units", "count"]),
        ("d.columns = d.columns.str.upper()\nd.groupby('SHOP_NAME').size()", [], ["shop name"]),
    ],
)
def test_which_columns_work_uses(code, made, used):
    kinds = {"shop name": "text", "note": "text", "units": "number", "count": "number"}
    assert used_columns(kinds | {"2025-01-31": "number"}, [code], [], made) == used


def test_many_changed_columns_are_summed_up(recorded, table):
    found = compare(recorded(wide(0)), table(wide(1).drop(columns="site") * 1000))
    assert len(found) == 11 and "`m10`" in found[-1].text and "110 more" in found[-1].text


@pytest.mark.parametrize("rows", [0, 1, 40])
def test_any_kind_of_column_can_be_profiled_and_equals_itself(recorded, table, rows):
    from decimal import Decimal

    frame = pd.DataFrame(
        {
            "a.b": [[1, 2], [3]] * 20,
            "a": [{"b": 1}, {"b": 2}] * 20,
            "nothing": None,
            "huge": [np.inf, 1e308, -np.inf, 5e-324] * 10,
            "unsigned": np.arange(40, dtype="uint64") + 2**63,
            "decimal": [Decimal("1.10"), None] * 20,
            "category": pd.Categorical(["x", "y"] * 20, ["y", "unused", "x"]),
            "coded": pd.Categorical([1, 2] * 20),
            "flag": pd.array([True, None] * 20),
            "span": pd.to_timedelta(range(40), "h"),
            "moment": pd.date_range("2025-01-01", periods=40, tz="Europe/Paris"),
            "bytes": [b"\xff", b"a"] * 20,
            "half": np.ones(40, "float32"),
        }
    ).head(rows)
    assert compare(recorded(frame), table(frame)) == []
