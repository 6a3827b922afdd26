"""A report's text when its results change."""

import json
import os
import shutil
import time

import pytest

from jupyter_agent.tools.dispatcher import call_tool
from support.reports import DATA, command, entries, exported, words

SALES = """
total=$(tail -n +2 "$PARAM_DATA" | cut -d, -f2 | paste -sd+ | xargs -I{} sh -c 'echo $(({}))')
best=$(tail -n +2 "$PARAM_DATA" | sort -t, -k2 -nr | head -n 1 | cut -d, -f1)
echo "{\\"total\\": $total, \\"best\\": \\"$best\\"}" > output/values.json
cp "$PARAM_DATA" output/stores.csv
"""
TABLE = "![{# fixed #} Sales by store](../../nodes/sales/output/stores.csv)"
PLAIN = "# January was flat\n\nIt came to 1,200.\n\n![](../../nodes/sales/output/stores.csv)"
TEMPLATE = (
    "# January was flat\n\nIt came to {{ total | number }}, and {{ best }} led.\n\n"
    f"South trailed, with {{{{ total }}}} in all.\n\n{TABLE}"
)


def sell(study, north, south):
    study.write("sales.csv", f"store,sold\nNorth,{north}\nSouth,{south}\n")
    assert study.run("sales")["success"]


def page(root, *options, **expected):
    html, printed = exported(root, "@report:mass", *options, **expected)
    return words(html.partition('id="methods"')[0]), printed


def edit(study, text):
    path = study.write("analysis/reports/mass/output.md", text)
    os.utime(path, (time.time(),) * 2)  # The file system's own clock lags a little.


def as_model(study, tool, **arguments):
    return call_tool(study.ctx(), tool, arguments).shared


def clone(study):
    shutil.rmtree(study.root / "analysis/nodes/sales/runs")


@pytest.fixture
def shop(study):
    study.write("sales.csv", "store,sold\nNorth,700\nSouth,500\n")
    study.node(SALES, DATA, name="sales", values={"data": "sales.csv"})
    study.report("Mass", "sales")
    return study


def test_a_template_is_filled_and_its_author_is_told_what_would_not_follow(shop, root):
    assert '`runs["sales"][0]`: `total` = 1200, `best` = "North"' in shop.context()
    [warning] = shop.text(TEMPLATE)["warnings"]
    assert "It writes out: South; January." in warning
    shown, printed = page(root, "--check")
    assert "January was flat" in shown and "It came to 1,200, and North led." in shown
    assert "{" not in shown and "Warning" not in printed
    assert "`totl` was not glued" in shop.text("{{ totl }}")["warnings"][0]


@pytest.mark.parametrize("in_a_clone", [False, True])
def test_on_new_data_a_template_stands_beside_the_new_results(shop, root, in_a_clone):
    shop.text(TEMPLATE)
    if in_a_clone:
        clone(shop)
    sell(shop, 800, 911)
    shown, printed = page(root, "--check", exits=3)
    assert "It came to 1,711, and South led." in shown and "Sales by store" in shown
    assert "911" in shown and "2 parts of the text" in printed
    assert not any(old in shown for old in ("January", "trailed", "1,200", "700"))
    assert shop.stale("outdated_reports").keys() == {"mass"}
    command("export", "mass", "-o", "out.zip")
    assert entries(root / "out.zip")["report.md"].startswith(b"It came to 1,711, and South led.")


def test_a_template_that_follows_wholly_stays_current_until_a_value_jumps(shop, root):
    assert "warnings" not in shop.text(f"# Sales were {{{{ total | number }}}}\n\n{TABLE}")
    sell(shop, 800, 911)
    assert "Sales were 1,711" in page(root, "--check")[0]
    assert shop.stale("outdated_reports") == {}
    sell(shop, 80000, 911)
    shown, printed = page(root)
    assert "check the wording: 80,911 was 1,200" in shown and "`total` has grown" in printed


def test_a_title_that_states_a_finding_goes_with_its_text(shop, root):
    item = {"name": "Sales", "analysis_node_id": "sales"}
    shop.call("save_report", title="January was flat", items=[item], report_id="mass")
    shop.text("It came to {{ total }}.")
    assert "January was flat" in page(root)[0]
    sell(shop, 800, 911)
    page(root)
    assert "January" not in (root / "out.html").read_text()


def test_in_a_clone_an_old_plain_text_is_not_shown_above_new_results(shop, root):
    shop.text(PLAIN)
    clone(shop)
    sell(shop, 700, 500)
    assert "January was flat" in page(root, "--check")[0]
    clone(shop)
    sell(shop, 800, 911)
    shown, printed = page(root, "--check", exits=3)
    assert "911" in shown and "It is withheld" in printed
    assert "January" not in shown and "1,200" not in shown


def test_a_figure_that_is_drawn_differently_in_a_clone_outdates_nothing(study, root):
    study.write("sales.csv", "store,sold\nNorth,700\nSouth,500\n")
    drawn = f"{SALES}\ndate +%N > output/plot.png"
    study.node(drawn, DATA, name="sales", values={"data": "sales.csv"})
    study.report("Mass", "sales")
    study.text(PLAIN)
    clone(study)
    sell(study, 700, 500)
    assert "January was flat" in page(root, "--check")[0]


def test_a_text_is_not_shown_beside_a_plain_file_that_has_changed(study, root):
    study.write("t.csv", "sold\n700\n")
    study.report("Mass", items=[{"name": "Sold", "file_id": "t.csv"}])
    study.text("It was flat.\n\n![](../../../t.csv)")
    study.write("t.csv", "sold\n911\n")
    assert "flat" not in page(root)[0] and "911" in page(root)[0]


def test_a_text_that_was_corrected_by_hand_keeps_the_run_that_it_was_corrected_for(shop, root):
    shop.text(PLAIN)
    sell(shop, 800, 911)
    edit(shop, PLAIN.replace("1,200", "1,711"))
    assert "Warning" not in page(root)[1]
    for north in (333, 700):  # The second is the first run again, from the cache.
        sell(shop, north, 500)
        command("clean")
        shown, printed = page(root)
        assert "The text is outdated" in printed and "marked number" not in printed
        assert "911" in shown and str(north) not in shown


@pytest.mark.parametrize("in_a_clone", [False, True])
def test_a_number_that_a_person_adds_to_a_template_is_not_carried_over(shop, root, in_a_clone):
    shop.text("It came to {{ total }}.")
    sell(shop, 800, 911)
    edit(shop, "It came to {{ total }}, and {{ best }} led.\n\nOf {{ total }}, 911 was online.")
    assert "911 was online" in page(root)[0]
    if in_a_clone:
        clone(shop)
    sell(shop, 1000, 22)
    shown, _ = page(root)
    assert "It came to 1022, and North led." in shown and "online" not in shown


def test_a_text_from_the_first_release_is_no_template(shop, root):
    path = root / "analysis/reports/mass/report.json"
    old = {key: json.loads(path.read_text())[key] for key in ("title", "items")}
    path.write_text(json.dumps(old | {"format_version": 1}))
    edit(shop, "Write {{ total }} or {% if %}.")
    shop.call("save_report", report_id="mass", **old)
    assert "Write {{ total }} or {% if %}." in page(root)[0]


def test_with_schema_the_model_and_git_get_no_value(shop, root):
    shop.configure('share = "schema"')
    told = [as_model(shop, "write_file", path="analysis/reports/mass/output.md", content=TEMPLATE)]
    assert "It came to 1,200, and North led." in page(root)[0]
    sell(shop, 80000, 911)
    assert "`total` has grown" in page(root)[1]
    told.append(as_model(shop, "get_report_context", report_id="mass"))
    kept = (root / "analysis/reports/mass/report.json").read_text()
    assert "`total`, `best`" in told[1]["context"] and "warnings" not in told[0]
    assert "It came to {{ total | number }}" in told[1]["context"]
    assert not any(each in f"{told}{kept}" for each in ("North", "1,200", "1200.", "80911"))
