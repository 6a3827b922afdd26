"""Templates on their own: values in, text out."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import escape

from jupyter_agent.rendering.prose import prose_block
from jupyter_agent.reports.filling.literals import Results
from jupyter_agent.reports.filling.template import Template
from jupyter_agent.reports.filling.values import Step
from jupyter_agent.reports.numbers import check_numbers

JANUARY = {"total": 1200.4, "growth": 0.05, "best": "North"}
STORES = [{"name": "North", "sold": 700}, {"name": "South", "sold": 90}]
SUMMARY = (
    "Revenue came to {{ total | number }}, {% if growth >= 0 %}up{% else %}down{% endif %} "
    "{{ growth | abs | percent(1) }}.\n{{ best }} sold the most."
)


def steps(values):
    return [Step("sales", "sales", values, "the.log")]


def judged(text, then, now=None, *, labels=(), asked="", given=(), given_now=None):
    """Written on one set of values, and filled with another."""
    template, results = Template(text), Results({"": str(then)}, labels, [then])
    written = template.written([steps(then)], results, asked, given)
    parameters = given if given_now is None else given_now
    return template.fill(
        written, steps(then if now is None else now), changed=now is not None, parameters=parameters
    )


def filled(text, **values):
    return judged(text, values).filled.text


def said(found):
    return " ".join(each.text for each in found.warnings)


def html(found):
    shown = found.filled
    return prose_block(shown.text, marks=shown.marks([], lambda source: source)).html


def test_a_text_follows_its_values_and_shows_what_they_were():
    found = judged(SUMMARY, JANUARY, {"total": 987, "growth": -0.178, "best": "South"})
    assert found.filled.text == "Revenue came to 987, down 17.8%.\nSouth sold the most."
    assert not found.warnings and not found.outdated
    assert 'href="the.log" title="When recorded: North. ' in html(found)
    numbers = found.filled.numbers(lambda text: check_numbers(text, {}))
    assert [(each.text, each.source) for each in numbers] == [
        ("987", "the.log"),
        ("17.8%", "the.log"),
    ]


@pytest.mark.parametrize(
    ("expression", "value", "text"),
    [
        ("x | number", 1234567.89, "1,234,568"),
        ("x | number", 3.14159, "3.14"),
        ("x | number", 0.000412, "0.000412"),
        ("x | number", 1000, "1,000"),
        ("x | number", 0, "0"),
        ("x | number", 12345678901234567891, "12,345,678,901,234,567,891"),
        ("x | number(2)", 2.675, "2.68"),
        ("x | number(0)", 12.5, "13"),
        ("x | number(1)", -0.01, "0.0"),
        ("x | number(-2)", 5076, "5,100"),
        ("x | percent", 0.125, "12.5%"),
        ("x | percent(0)", 110.85, "11,085%"),
        ("x | date", "2025-03-04", "4 March 2025"),
        ("x | date('%B %Y')", "2025-03", "March 2025"),
        ("x | date('%H:%M')", "2025-03-04T09:30:00+01:00", "09:30"),
        ("x", 0.1 + 0.2, "0.3"),
        ("x", ["a", 2], "a, 2"),
        ("x", "two\nlines", "two lines"),
        ("x | join(' and ') | upper", ["a", "b"], "A AND B"),
        ("'{:,.2f}'.format(x)", 1234.5, "1,234.50"),
        ("'%.1f' | format(x)", 2, "2.0"),
        ("x.items + x.count", {"items": 2, "count": 3}, "5"),
        ("x | map(attribute='sold') | sum", STORES, "790"),
        ("'s' if x > 1", 1, ""),
    ],
)
def test_values_are_written_as_people_write_them(expression, value, text):
    assert filled(f"<{{{{ {expression} }}}}>", x=value) == f"<{text}>"


def test_statements_keep_the_markdown_around_them():
    text = (
        "{% set top = stores[0] %}\n"
        "{{ top.name }} led{% if top.sold > 5 %} clearly{% endif %}\n\n"
        "| Store | Sold |\n|---|---|\n"
        "{% for each in stores if each.sold %}\n"
        "| {{ each.name }} | {{ each.sold }} |\n{% endfor %}\n\n"
        "{% if stores | length > 5 %}\nMany.\n\nToo many.\n{% elif stores %}\nFew.\n{% endif %}\n\n"
        "{% for name, n in counts.items() %}{{ name }} {{ n }}"
        "{{ ', ' if not loop.last }}{% endfor %}"
    )
    assert filled(text, stores=STORES, counts={"a": 1, "b": 2}) == (
        "North led clearly\n\n| Store | Sold |\n|---|---|\n| North | 700 |\n| South | 90 |\n\n"
        "Few.\n\na 1, b 2"
    )


def test_code_is_left_alone():
    code = "`{{ x }}`, ``a ` {% if %}``\n\n```jinja\n{{ x }}\n\n{# fixed #}\n```\n\n- ~~~\n"
    assert filled(f"{code}{{{{ x }}}} {{% raw %}}{{{{ x }}}}{{% endraw %}}", x=1) == (
        f"{code}1 {{{{ x }}}}"
    )
    assert not Template.is_one(code, steps(JANUARY))
    assert not Template.is_one(r"\frac{{a}}{b}", steps({}))


@pytest.mark.parametrize(
    "value",
    [
        "<img src=x onerror=alert(1)>",
        "[a](http://127.0.0.1:9/) ![b](c.png) <http://127.0.0.1:9/>",
        "{{ 7 * 7 }} {% if %} {# fixed #}",
        "# **a** _b_ `c` | d &amp; \\",
        "1. one",
    ],
)
def test_a_value_stays_text(value):
    text = (
        "{{ x | safe }}\n\n| a |\n|---|\n| **{{ x }}** |\n\n[in a link](http://a.example/{{ x }})"
    )
    found = judged(text, {"x": value})
    assert found.filled.text.startswith(f"{value}\n\n")
    for page in (html(found), prose_block(found.filled.markdown.rpartition("\n")[0]).html):
        assert page.count(escape(value)) == 2 and page.count("<td>") == 1
        assert not any(tag in page for tag in ("<img", "<h1", "<em", "<ol", "<code", 'href="http'))


@pytest.mark.parametrize(
    "text",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(10 ** 12) %}a{% endfor %}",
        "{% macro m() %}{{ m() }}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ ((9 ** 999) ** 999) ** 999 }}",
        "{{ 'a' * 10 ** 11 }}",
        "{{ [x] * 10 ** 11 }}",
        "{{ 'a' | center(10 ** 11) }}",
        "{{ ['a'] | map('center', 10 ** 11) | list }}",
        "{{ '%99999999999d' % 1 }}",
        "{{ '%*d' | format(10 ** 11, 1) }}",
        "{{ '%99999999999d' is odd }}",
        "{{ '{:{}}'.format(1, 10 ** 11) }}",
        "{{ 'a'.ljust(10 ** 11) }}",
        "{{ ('a' * 99999).replace('a', 'a' * 99999) }}",
        "{{ x | number(10 ** 9) }}",
        "{% set a = 'a' %}" + "{% set a = a ~ a %}" * 60 + "{{ a }}",
        "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60 + "{{ a }}",
        "{% for a in range(5000) %}{{ 'a' * 99999 }}{% endfor %}",
        "{{ x.__class__.__mro__ }}",
        "{{ '{0.__class__}'.format(x) }}",
        "{{ self }}{{ lipsum(10 ** 9) }}",
        "{% include 'pyproject.toml' %}",
        "{{ " + "(" * 5000 + "x" + ")" * 5000 + " }}",
        "{{ x" + " + x" * 5000 + " }}",
        "{{ " * 60_000,
    ],
    ids=lambda text: text[:50],
)
def test_what_would_never_end_or_reach_outside_is_refused(text):
    found = judged(text, {"x": 1})
    assert found.filled.text == "" and found.problems


def test_each_paragraph_is_judged_alone():
    text = (
        "# Revenue was flat\n\n{# fixed #}\n## Findings\n\n"
        "- It came to {{ total | number }}.\n- North led with {{ total }}.\n"
        "- It grew {{ growth | percent }}, to 1,200.\n  - {{ best }} led.\n\n"
        "{% if growth > 0 %}\nIt rose.\n\nIt rose 5%.\n{% endif %}\n"
        "{% if growth > 9 %}\nLook again.\n{% endif %}\nAll is well.\n\n"
        "---\n\n![Flat sales](plot.png)\n\n![](table.csv)\n\n"
        "{# fixed #} Revenue is net of tax.\n\n{# fixed #} January had {{ total }}."
    )
    assert "{" not in filled(text, **JANUARY) and "# Revenue was flat" in filled(text, **JANUARY)
    found = judged(text, JANUARY, {"total": 1500, "growth": 0.06, "best": "South"})
    assert found.filled.text == (
        "## Findings\n\n- It came to 1,500.\n- …\n  - South led.\n\nIt rose.\n\n"
        "---\n\n![](plot.png)\n\n![](table.csv)\n\nRevenue is net of tax."
    )
    assert found.outdated and "6 parts" in said(found)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("It is flat.\n\n{# fixed #}\n\n## Methods", "## Methods"),
        ("{# fixed #}\n\nMethods\n\nIt is flat.", "Methods"),
        ("## {# fixed #} Methods\nIt is flat.", "## Methods"),
        ("1. It is flat.\n2. {#fixed#}It is net.", "2. It is net."),
        ("It is flat.\n{# fixed #} It is net.", ""),
        ("It is flat.\n{# fixed #}\n\nIt is low.", ""),
    ],
)
def test_a_mark_fixes_only_the_paragraph_that_it_starts(text, left):
    assert judged(text, JANUARY, JANUARY).filled.text == left


def test_a_paragraph_without_a_placeholder_borrows_no_condition():
    text = "It is flat.\n\n{% if growth < 0 %}Take care.{% endif %}\n\nAll is well.\n\n{{ 'Yes' }}."
    assert judged(text, JANUARY, JANUARY).filled.text == ""
    text = "It did{% if growth < 0 %} not{% endif %} grow."
    assert judged(text, JANUARY, JANUARY).filled.text == "It did grow."


@pytest.mark.parametrize(
    ("text", "stays"),
    [
        ("`1,200` or {{ total }}", False),
        ("{{ 1200.4 | number }} or {{ total }}", False),
        ("{{ 'North' if total else '' }}", False),
        ("Online sales: {{ total }}", False),
        ("北京卖了{{ total }}", False),
        ("Norths sold {{ total }}", False),
        ("Sales in Jan: {{ total }}", False),
        ("Northern sales: {{ total }}", True),
        ("Total for the top 3 in Leeds: {{ total }}", True),
        ("1. {{ total }}", True),
        ("{% if total < 0 %}North{% endif %} {{ total }}", True),
    ],
)
def test_what_counts_as_a_result_that_is_written_out(text, stays):
    then, labels = JANUARY | {"n": 3, "one": 1}, ["online", "Total", "Leeds", "北京"]
    found = judged(text, then, JANUARY, labels=labels, asked="the top 3 in Leeds, or North")
    assert found.outdated is not stays


@pytest.mark.parametrize("text", ["From 4,500 g up: {{ total }}", "March: {{ total }}"])
def test_a_parameter_that_is_written_out_holds_while_it_is_the_same(text):
    then = [4500, "data/march.csv"]
    assert not judged(text, JANUARY, JANUARY, given=then).outdated
    assert judged(text, JANUARY, JANUARY, given=then, given_now=[5000, "data/april.csv"]).outdated


@pytest.mark.parametrize(
    ("text", "now", "change"),
    [
        ("It grew {{ x | abs | percent }}.", -0.1, "changed sign. It is 10%, and was 10%"),
        ("It grew {{ x | percent }}.", 0.5, "grown fivefold or more. It is 50%, and was 10%"),
        ("It grew {{ x | percent }}.", 0.02, "shrunk fivefold"),
        ("It grew {{ x | percent }}.", 0, "become zero"),
        ("It is {{ (x - 0.09) | abs }} above.", 0.08, "changed sign"),
        ("{% if x > 0 %}Up.{% endif %}\n\nIt grew {{ x }}.", -0.1, "changed sign"),
        ("It grew {{ x | percent }}.", 0.45, ""),
        ("{{ 'Up' if x > 0 else 'Down' }} {{ x | abs }}.", -0.9, ""),
        ("{% set d = x - 0.09 %}{% if x > 0.09 %}Up{% endif %} {{ d | abs }}.", -1, ""),
    ],
)
def test_a_value_that_changed_much_is_marked_unless_it_is_tested(text, now, change):
    found = judged(text, {"x": 0.1}, {"x": now})
    assert change in said(found) and not found.outdated
    assert ("check the wording" in found.filled.text) == bool(change) == bool(found.warnings)
    assert not any(each.isdigit() for each in str(found.warnings))


def test_each_placeholder_is_compared_with_itself():
    text = "From {{ (xs | sort)[0] }} to {{ (xs | sort(reverse=true))[0] }}."
    found = judged(text, {"xs": [1, 90]}, {"xs": [2, 80]})
    assert [each.was for each in found.filled.values] == ["1", "90"] and not found.warnings


def test_a_row_is_compared_with_the_same_row_wherever_it_stands():
    text = (
        "| a | b |\n|---|---|\n{% for s in stores %}\n| {{ s.name }} | {{ s.sold }} |\n{% endfor %}"
    )
    assert not judged(text, {"stores": STORES}, {"stores": STORES[::-1]}).warnings
    found = judged(text, {"stores": STORES}, {"stores": [{"name": "South", "sold": 9000}]})
    assert found.filled.text.endswith("| South | 9000 **(check the wording: was 90)** |")
    assert "`s.sold` of South has grown" in said(found)


@pytest.mark.parametrize("now", [{}, {"x": None}, {"x": math.nan}, {"x": -math.inf}])
@pytest.mark.parametrize(
    "text",
    [
        "It is {{ x }}.",
        "It is {{ x | default(0) }}.",
        "It is {{ [x, 1] | sum }}.",
        "{% if x is defined and x %}Up{% else %}Down{% endif %}.",
        "{% if x > 0 %}\nUp.\n\nWell up.\n{% else %}\nDown.\n{% endif %}",
        "{% set y = x %}It is {{ y }}.",
    ],
)
def test_a_missing_value_withholds_its_paragraph_and_is_named(text, now):
    found = judged(f"{{{{ a }}}}\n\n{text}\n\n{{{{ a }}}}", {"a": 1, "x": 1}, {"a": 2} | now)
    assert found.filled.text == "2\n\n2" and found.outdated and "`x`" in said(found)


def test_a_missing_field_withholds_only_its_item():
    text = "{% for s in stores %}\n- {{ s.name }}: {{ s.sold }}\n{% endfor %}"
    found = judged(text, {"stores": STORES}, {"stores": [{"name": "A", "sold": None}, *STORES]})
    assert found.filled.text == "- North: 700\n- South: 90" and "`s.sold`" in said(found)


@pytest.mark.parametrize(
    "broken",
    ["{{ x | nope }}", "{{ x + }}", "{{ 1 / (x - 1) }}", "{{ t | number }}", "{{ t | date }}"],
)
def test_a_mistake_costs_one_paragraph_and_quotes_no_value(broken):
    found = judged(f"{{{{ x }}}}\n\nIt is {broken}.\n\nEnd.", {"x": 1, "t": "secret"})
    assert found.filled.text == "1\n\nEnd." and "secret" not in str(found.warnings)


def test_each_name_is_filled_only_from_the_step_that_it_was_bound_to():
    def step(key, node, **values):
        return Step(key, node, values, key)

    earlier = [step("e", "clean", rows=5, total=1)]
    turn = [step("a", "by-store", total=10, n=1), step("b", "by-store", n=2)]
    template = Template('{{ total }} {{ rows }} {{ runs["by-store"][1].n }}\n\n{{ n }}')
    written = template.written([turn, earlier], Results())
    found = template.fill(written, [*earlier, *turn])
    assert found.filled.text == "10 5 2" and 'runs["by-store"][0].n' in said(found)
    assert [each.source for each in found.filled.values] == ["a", "e", "b"]
    moved = [*earlier, step("a", "by-store", n=1), step("b", "by-store", n=2, total=20)]
    assert template.fill(written, moved, changed=True).filled.text == ""


def test_while_it_streams_no_tag_is_seen():
    names = "{% for s in stores %}\n- {{ s.name }}\n{% endfor %}"
    text = "\n\n".join(["{# fixed #}\n# Sales", SUMMARY, names])
    values = steps(JANUARY | {"stores": STORES})
    seen = [
        Template(text[:end], unfinished=True).fill_from([values]).filled.text
        for end in range(len(text) + 1)
    ]
    assert not any("{" in each for each in seen)
    assert all(seen[-1].startswith(each) for each in seen)
    assert "# Sales\n\nRevenue came to 1,200," in seen and seen[-1].endswith("- North\n- South")


_BITS = ["{{ x }}", "{{", "}}", "{% if x %}", "{% endif %}", "{% for a in l %}", "{% endfor %}"]
_BITS += [
    "{{ a }}",
    "{{ e }}",
    "{# fixed #}",
    "\n",
    "\n\n",
    "\r",
    "- ",
    "  ",
    "`",
    "```",
    "| a |",
    "b",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_BITS), max_size=12).map("".join))
def test_any_text_is_filled_with_its_values_in_place(text):
    found = judged(text, {"x": 1, "l": [1], "e": ""}, {"x": -70, "l": [8, None], "e": ""})
    shown = found.filled
    assert {shown.text[each.start : each.end] for each in shown.values} <= {"-70", "8", "1", ""}
    assert "\U000f0000" not in html(found)
