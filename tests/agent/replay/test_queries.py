"""A turn that queried a database follows its variables to other rows."""

import json

import pytest

from jupyter_agent.errors import NobodyToAsk, UserError
from jupyter_agent.notebook.freezing import cells_of
from jupyter_agent.notebook.lines import parse
from jupyter_agent.testing import Call
from jupyter_agent.tools.actions.cells import typed_inputs
from support.databases import in_each, new_shop
from support.recordings import GRANTS, notices

PROMPT = "What did @db:shop take in @var:month?"
SQL = "select id, amount from orders where month = :month order by id"
QUERY = {"database": "@db:shop", "sql": SQL, "params": {"month": "@var:month"}}
ANSWER = "It took {{ total | number(2) }}."


def analyze(query=QUERY):
    code = 'glue("total", orders["amount"].sum())'
    return Call("analyze", name="takings", code=code, inputs={"orders": query})


@pytest.fixture
def shop(request, analyst, tmp_path, monkeypatch):
    """The connection is in a variable, so that it is also there for someone else's clone."""
    with new_shop(getattr(request, "param", "sqlite"), tmp_path, request) as shop:
        url = shop.url.render_as_string(hide_password=False)
        monkeypatch.setenv("JUPYTER_AGENT_CONNECTIONS", f'{{shop = {{url = "{url}"}}}}')
        monkeypatch.setenv("JUPYTER_AGENT_ALLOW", f"{GRANTS},query")
        analyst.restart(month="2025-02")
        yield shop


@in_each("sqlite", "postgresql", "mariadb")
def test_a_clone_replays_another_month_in_words_with_no_model(shop, analyst, elsewhere):
    # A first look has this month written into it, and must not tie the recording to that.
    look = Call("query_database", database="@db:shop", sql=SQL.replace(":month", "'2025-02'"))
    recorded = analyst.ask(
        PROMPT, Call("describe_database", database="shop"), look, analyze(), ANSWER
    )
    assert recorded.text == "It took 30.75."
    sent = "".join(request.text for request in analyst.model.requests)
    kept = (analyst.root / recorded.recording).read_text()
    assert (shop.url.password or "no password") not in sent + kept

    elsewhere(month="2025-03")
    turn = analyst.ask(PROMPT)
    assert (turn.text, turn.replayed, turn.outdated) == ("It took 75.75.", True, False)


def test_a_value_that_the_model_copied_is_made_to_follow_its_variable(shop, analyst, batch):
    copied = QUERY | {"params": {"month": "2025-02"}}
    analyst.ask(PROMPT, analyze(copied), ANSWER)
    # An answer that writes out a result is sent back once.
    analyst.ask(
        "List @var:month.", Call("query_database", **copied), *["The largest was 20.5."] * 2
    )
    batch(month="2025-02")
    assert analyst.ask("List @var:month.").text == "The largest was 20.5."
    batch(month="2025-03")
    assert analyst.ask(PROMPT).text == "It took 75.75."
    listed = analyst.ask("List @var:month.")
    assert listed.outdated and listed.calls[0].result["rows"][0]["amount"] == 70.75


@pytest.mark.parametrize("call", [analyze, lambda query: Call("query_database", **query)])
def test_a_value_written_into_the_sql_stops_a_replay_for_another(shop, analyst, batch, call):
    pasted = {"database": "@db:shop", "sql": SQL.replace(":month", "'2025-02'")}
    assert "A replay will stop" in notices(analyst.ask(PROMPT, call(pasted), "Here it is."))
    batch(month="2025-03")
    with pytest.raises(UserError, match="its old value is written into"):
        analyst.ask(PROMPT)


def test_a_first_look_that_the_answer_quotes_is_replayed(shop, analyst, batch):
    look = Call("query_database", database="@db:shop", sql="select max(amount) from orders")
    analyst.ask(PROMPT, look, analyze(), *[f"{ANSWER}\n\nThe largest ever was 70.75."] * 2)
    batch()
    assert "70.75" in analyst.ask(PROMPT).text
    shop.run("UPDATE orders SET amount = 99 WHERE id = 3")
    batch()
    assert "70.75" not in analyst.ask(PROMPT).text


def test_the_grant_recorded_covers_only_the_recorded_sql(shop, analyst, batch):
    analyst.restart(sql=SQL)
    recorded = analyst.ask(PROMPT, analyze(QUERY | {"sql": "@var:sql"}), ANSWER)
    [node] = json.loads((analyst.root / recorded.recording).read_text())["steps"][1:]
    assert "query" in node["operations"]
    batch(month="2025-03")
    assert analyst.ask(PROMPT).text == "It took 75.75."
    batch(sql=f"{SQL} desc")
    with pytest.raises(NobodyToAsk):
        analyst.ask(PROMPT)


def test_new_rows_are_checked_against_the_recorded_ones(shop, analyst, batch):
    rows = ", ".join(f"({n}, '2025-0{2 + n % 2}', {n % 50 + 1})" for n in range(10, 210))
    shop.run(f"INSERT INTO orders (id, month, amount) VALUES {rows}")
    analyst.ask(PROMPT, analyze(), ANSWER)
    shop.run("UPDATE orders SET amount = amount * 1000 WHERE month = '2025-03'")
    batch(month="2025-03")
    assert any("`amount`" in each for each in analyst.ask(PROMPT).warnings)


def test_a_frozen_cell_keeps_its_query_and_stays_lazy(shop, analyst):
    query = QUERY | {"lazy": True}
    call = Call("analyze", name="s", code="print(orders[-7:])", inputs={"orders": query})
    [cell] = cells_of(analyst.ask(PROMPT, call, "Done.").work).cells
    options = parse("script", cell.partition("\n")[0].removeprefix("%%script")).input
    assert typed_inputs(options, "", "python") == ({"orders": query}, {"orders": "lazy"})
