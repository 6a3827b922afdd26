"""The two tools: what they give, what they need, and what a model may see of it."""

import json

import pytest

from jupyter_agent.agent.prompt import read_prompt
from jupyter_agent.errors import NobodyToAsk
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.registry import offered_tools
from support.databases import in_each
from support.kernels import Kernel

MARCH = {
    "database": "@db:shop",
    "sql": "select id, amount from orders where month = :month order by id",
    "params": {"month": "2025-03"},
}


@pytest.fixture
def unasked(project):
    """Make a call as a model would with nobody there, and return its outcome."""

    def unasked(tool, /, **arguments):
        project.refresh()
        return call_tool(Context(project, "model"), tool, arguments)

    return unasked


def test_the_tools_are_offered_only_where_there_is_a_database(project, root, request):
    def offered():
        project.refresh()
        return {"describe_database", "query_database"} & {
            each.name for each in offered_tools(Context(project, "model"))
        }

    (root / "Thumbs.db").write_bytes(b"\0not one")
    assert not offered()
    request.getfixturevalue("shop")
    assert len(offered()) == 2
    (project.home.path / "jupyter-agent.toml").unlink()
    assert len(offered()) == 2  # The file is still there.


@in_each("sqlite", "mariadb")
def test_a_query_gives_its_first_rows_and_says_if_there_are_more(shop, call):
    result = call("query_database", **MARCH)
    assert (result["row_count"], result["more_rows"]) == (2, False)
    assert [(row["id"], float(row["amount"])) for row in result["rows"]] == [(3, 70.75), (4, 5)]
    result = call("query_database", **MARCH, rows=1)
    assert (len(result["rows"]), result["row_count"], result["more_rows"]) == (1, None, True)


@in_each("postgresql", "mariadb")
def test_the_first_rows_of_a_huge_result_come_without_the_rest(shop, call):
    sql = "select seq from seq_1_to_10000000000"
    sql = sql if shop.kind == "mariadb" else "select generate_series(1, 10000000000)"
    assert len(call("query_database", database="@db:shop", sql=sql)["rows"]) == 20


def test_a_connection_needs_query_and_a_file_of_the_project_only_read(shop, unasked, project):
    assert unasked("describe_database", database="@db:shop").ok
    assert unasked("query_database", **MARCH | {"database": "@file:shop.db"}).ok
    refused = unasked("query_database", **MARCH)
    assert isinstance(refused.error, NobodyToAsk)
    assert "JUPYTER_AGENT_ALLOW=query" in str(refused.error)
    project.configure({"allow": "query"})
    assert unasked("query_database", **MARCH).ok


def test_the_plan_shows_the_sql_its_values_and_the_connection(shop, unasked):
    plan = unasked("query_database", **MARCH).plan
    assert [(each.title, each.text) for each in plan.previews] == [
        ("Query on @db:shop", MARCH["sql"]),
        ("Its values", ":month = '2025-03'"),
    ]
    assert "shop.db" in plan.isolation

    def code(**changed):
        return unasked("query_database", **MARCH | changed).plan.code_hash

    assert code(params={"month": "2025-02"}) == plan.code_hash
    assert code(sql=f"{MARCH['sql']} desc") != plan.code_hash
    assert code(database="@file:shop.db") != plan.code_hash


def test_a_database_that_cannot_be_held_to_reading_always_asks(unheld, unasked, project):
    project.configure({"allow": "query"})
    refused = unasked("query_database", **MARCH)
    assert "`read_only_login`" in str(refused.error)
    assert "NOT held to reading" in refused.plan.isolation
    unheld.write_text(unheld.read_text() + "read_only_login = true\n")
    assert unasked("query_database", **MARCH).result["row_count"] == 2
    described = unasked("describe_database", database="@db:shop", table="orders").result
    assert (described["dialect"], described["primary_key"]) == ("other", ["id"])


def test_thousands_of_tables_are_paged_and_searched(shop, call):
    creating = (f"CREATE TABLE t{n:04} (id, field_{n})" for n in range(2000))
    shop.run(";\n".join(["BEGIN", *creating, "COMMIT"]))
    first = call("describe_database", database="shop")
    last = call("describe_database", database="shop", page=51)
    assert (first["total"], first["next_page"], "truncated" in first) == (2003, 2, False)
    assert (last["tables"][-1]["name"], "next_page" in last) == ("t1999", False)
    found = call("describe_database", database="shop", table="field_1234")
    assert [each["name"] for each in found["tables"]] == ["t1234"]


@in_each("duckdb")
def test_with_share_schema_the_model_gets_structure_and_no_value(shop, unasked, project):
    shop.run("CREATE TABLE visits (town ENUM('Leeds', 'York'))")
    project.configure({"share": "schema", "allow": "query"})
    outcomes = [
        unasked("describe_database", database="@db:shop"),
        unasked("describe_database", database="@db:shop", table="visits"),
        unasked("query_database", database="@db:shop", sql="select name from stores"),
        unasked("query_database", database="@db:shop", sql="select name::int from stores"),
    ]
    listed, table, rows, _ = (each.shared for each in outcomes)
    assert listed == outcomes[0].result
    assert table["columns"] == [{"name": "town", "type": "ENUM", "nullable": True}]
    assert (rows["columns"], rows["row_count"]) == (["name"], 2)
    assert all("Leeds" in json.dumps(each.whole) for each in outcomes[1:])
    assert "Leeds" not in json.dumps([each.shared for each in outcomes])


def test_a_connections_password_is_removed_wherever_it_turns_up(shop, call, home, monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", "in-a-variable")
    other = '[connections.other]\nurl = "postgresql://ana:in%40the-url@127.0.0.1/x"\n'
    settings = f'{shop.settings()}{other}password_variable = "SHOP_LOGIN"'
    (home / "jupyter-agent.toml").write_text(settings)
    sql = "select 'in-a-' || 'variable' as a, 'in@the' || '-url' as b"
    rows = call("query_database", database="shop.db", sql=sql)["rows"]
    assert rows == [{"a": "[redacted]", "b": "[redacted]"}]


@pytest.mark.slow
def test_doctor_tries_each_connection(shop, home):
    from click.testing import CliRunner

    from jupyter_agent.cli import main

    gone = '[connections.gone]\nurl = "sqlite:///gone.db"\n'
    (home / "jupyter-agent.toml").write_text(shop.settings() + gone)
    findings = json.loads(CliRunner().invoke(main, ["doctor", "--json"]).stdout)
    found = {each["subject"]: each for each in findings}
    assert (found["@db:shop"]["status"], found["@db:gone"]["status"]) == ("ok", "note")
    assert "Cannot connect" in found["@db:gone"]["message"]


@pytest.mark.slow
def test_a_person_can_show_and_complete_a_database(shop, root):
    with Kernel(root) as kernel:
        kernel.run("import sqlalchemy; engine = sqlalchemy.create_engine('sqlite:///shop.db')")
        for reference in ("@db:shop", "@file:shop.db", "@var:engine"):
            assert "id, store, month, amount" in kernel.run(f"%agent_show {reference}").text
            assert "→ stores.id" in kernel.run(f"%agent_show {reference} --table orders").text
        assert "shop.db" not in kernel.run("%agent_config").text
        assert kernel.complete("%agent Sum up @db:s") == ["%agent Sum up @db:shop"]


def test_the_model_is_told_when_to_take_a_table_lazily(project, root, call, monkeypatch):
    (root / "sales.csv").write_text("store,amount\nLeeds,1\n")

    def told():
        [references, _] = read_prompt(Context(project, "model"), "Sum @file:sales.csv").parts
        preview = call("read_file_by_id", file_id="sales.csv")
        return ['"lazy": true' in each for each in (references.text, preview.get("message", ""))]

    assert told() == [False, False]
    monkeypatch.setattr("jupyter_agent.tools.builtin.tables.LAZY_BYTES", 10)
    assert told() == [True, True]
