import re

import pytest

from support.browser import open_browser
from support.reports import BIRDS, COUNT, command, exported, words
from support.workflows import make_yearly

KEY = "sk-ant-api03-" + "a1B2c3D4" * 5
TEXT = """# The *heaviest* bird

It weighed 5,076 g.
![A plot of 2 birds](../../nodes/heaviest/output/plot.png)

![The top](../../nodes/heaviest/output/top.csv)
"""


def test_a_page_has_the_text_its_figures_and_tables_and_the_methods(chain, root):
    chain.report("Mass", "heaviest")
    chain.text(TEXT)
    html, printed = exported(root)
    assert "Warning" not in printed and "<aside>" not in html
    assert html.count("<h1>") == 1 and "<h1>The <em>heaviest</em> bird</h1>" in html
    assert 'src="data:image/png;base64,' in html and ">5076</td>" in html
    assert "Figure 1. A plot of 2 birds" in words(html) and "Table 1. The top" in words(html)
    methods = words(html.partition('id="methods"')[2])
    assert "All 2 numbers in the text were found" in methods
    order = ["data/birds.csv", "shell script clean", "grep -v", "shell script heaviest", "top = 1"]
    assert sorted(order, key=methods.index) == order
    assert "sites" not in methods and str(root) not in html


def test_a_stale_page_says_so_and_shows_the_code_that_ran(chain, root):
    chain.report("Mass", "heaviest")
    chain.text(f"{TEXT}\nThat is 35.4% more.")
    chain.write("analysis/scripts/clean/main.sh", COUNT)
    chain.write("data/birds.csv", "species,mass\n")
    html, printed = exported(root)
    assert "`Heaviest` is stale" in printed and "marked number: 35.4%" in printed
    assert "<code>Heaviest</code> is stale" in html and re.search(r"<mark[^>]*>35.4%<", html)
    assert "grep -v" in words(html) and "wc -l" not in words(html)
    assert "data/birds.csv changed since" in words(html)


def test_an_outdated_text_keeps_the_results_that_it_was_written_from(chain, root):
    chain.report("Mass", "heaviest")
    chain.text(TEXT)
    chain.write("data/birds.csv", f"{BIRDS}Emperor,23000\n")
    chain.run("clean")
    chain.run("heaviest")
    command("clean")
    html, _ = exported(root)
    assert "The text is outdated" in html and "marked number" not in html
    assert ">5076</td>" in html and "Emperor" not in html


def test_without_a_text_each_item_is_shown(chain, root):
    document = "printf '## Found\\n\\n![Mass](p.png)\\n' > output/output.md; echo > output/p.png"
    chain.node(document, name="notes")
    chain.node("echo only printed", name="talk")
    chain.node("exit 1", name="broken")
    aim = [{"name": "Aim *of* it", "content": "To **weigh**."}]
    chain.report("Mass", "heaviest", "notes", "talk", "broken", items=aim)
    html, _ = exported(root)
    for part in ("<h2>Found", "only printed", "<strong>weigh", "Aim *of* it", "</code> failed"):
        assert part in html
    assert html.count("<img") == 2


def test_a_node_and_a_workflow_have_a_page_too(request, root):
    yearly = make_yearly(request, root)
    yearly.go(yearly.data(3))
    page = words(exported(root, "yearly")[0])
    assert "0 1 2" in page and "shell script count-rows, 3 runs" in page
    assert "data = data/y0.csv, data/y1.csv, data/y2.csv skip = 1" in page
    assert "add-up" not in exported(root, "@analysis_node:yearly.count.y1")[0]


def test_raw_inputs_can_be_left_out_of_a_page(chain, root):
    chain.report("Mass", "count", items=[{"name": "Raw", "file_id": "data/birds.csv"}])
    assert "Adelie" in exported(root)[0]
    html, _ = exported(root, "mass", "--no-inputs")
    assert "Adelie" not in html and "data/birds.csv was left out" in html


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["mas", "-o", "a.html"], "Did you mean 'mass'"),
        (["@report:none", "-o", "a.html"], "no report `none`"),
        (["@file:mass", "-o", "a.html"], "not a report, a workflow or a node"),
        (["s", "-o", "a.html"], "Write @report:s or @analysis_node:s"),
        (["mass", "-o", "a.pdf"], "must end in .html"),
        (["mass", "-o", "none/a.html"], "no folder none"),
        (["mass", "-o", "kept.zip"], "`S` never ran"),
    ],
)
def test_a_wrong_export_leaves_everything_as_it_was(study, root, arguments, error):
    study.node("true", run=False)
    study.report("Mass", "s")
    study.report("s", "s")
    study.write("kept.zip", "an earlier one")
    before = set(root.iterdir())
    assert error in command("export", *arguments, exits=1)
    assert set(root.iterdir()) == before and (root / "kept.zip").read_text() == "an earlier one"


def hostile(study):
    attack = "<img src=x onerror=document.title=1><script>document.title=1</script>"
    study.write("t.csv", f'"{attack}",key\n"{attack}",{KEY}\n')
    study.write("f.svg", '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    study.write(".env", "a secret of the project")
    (study.root.parent / "outside.txt").write_text("a secret outside")
    word = {"name": "word", "default": attack + KEY}
    study.step("s", f'cp "$PARAM_DATA" output/ # </pre>{attack} {KEY}', "t.csv", word)
    study.report(f"Mass {attack}", items=[{"name": attack, "analysis_node_id": "s"}])
    [report_id] = [path.name for path in study.root.glob("analysis/reports/*")]
    targets = ["t.csv", "f.svg", ".env", "../outside.txt"]
    embeds = "".join(f"\n\n![{attack} [a](javascript:1)](../../../{each})" for each in targets)
    study.text(f"{attack} {KEY} ![](http://127.0.0.1:9/a.png){embeds}", report_id)
    return exported(study.root, report_id)[0]


def test_text_stays_text_and_nothing_private_is_embedded(study):
    html = hostile(study)
    assert "<script" not in html and "<img src=x" not in html and 'href="javascript' not in html
    assert "a secret" not in html and KEY not in html
    assert html.count("<img") == 1 and html.count("cannot be read") == 2


@pytest.mark.slow
def test_in_a_browser_the_page_needs_nothing_else_and_fits_a_phone(study, root, chromium):
    hostile(study)
    with open_browser(chromium) as browser:
        page, asked = browser.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.set_viewport_size({"width": 375, "height": 700})
        page.goto((root / "out.html").as_uri())
        page.get_by_text("Code as it ran").click()
        assert page.title().startswith("Mass <img")
        assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [9]
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert [each for each in asked if not each.startswith("data:")] == [page.url]


def test_a_link_follows_the_reports_run_unless_an_item_names_another(chain, root):
    first = next(e["file_id"] for e in chain.get("heaviest")["outputs"] if e["role"] == "TABLE")
    chain.update("heaviest", data="analysis/nodes/clean/output/rows.csv", top=2)
    chain.report("Mass", "heaviest")
    chain.text(f"![Top](../../../{first})")
    assert "Adelie" in exported(root)[0]
    items = [{"name": "Now", "analysis_node_id": "heaviest"}, {"name": "Then", "file_id": first}]
    chain.call("save_report", title="Mass", items=items, report_id="mass")
    html, _ = exported(root)
    assert "Gentoo" in html and "Adelie" not in html
