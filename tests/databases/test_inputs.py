"""A query as a script's table, and tables that are large or taken lazily."""

import json
import sqlite3
import zipfile
from pathlib import Path

import pytest

from jupyter_agent.runs import table_inputs
from jupyter_agent.tables import streaming
from jupyter_agent.tools.dispatcher import call_tool
from support.databases import in_each
from support.reports import command, make_study

SQL = "select id, amount from orders where month = :month order by id"
MARCH = {"database": "@db:shop", "sql": SQL, "params": {"month": "2025-03"}}
ORDERS = {"name": "orders", "type": "table"}
COPY = 'tee output/rows.csv < "$PARAM_ORDERS"'


@pytest.fixture
def study(request, root, shop):
    return make_study(request, root).on(request, "host")


def copies(result):
    return sorted(each.name for each in Path(result["log_path"]).parent.glob("inputs/1/*"))


@in_each("sqlite", "postgresql")
def test_each_run_queries_afresh_and_the_same_rows_are_cached(shop, study, root):
    assert study.node(COPY, ORDERS, values={"orders": MARCH})["log"].startswith(
        '"id","amount"\n3,70.75\n4,5'
    )
    shop.run("UPDATE orders SET amount = 1 WHERE id = 1")
    assert study.run()["cached"]
    shop.run("UPDATE orders SET amount = 6.5 WHERE id = 4")
    assert "4,6.5" in study.run()["log"]
    kept = b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())
    assert (shop.url.password or "no password").encode() not in kept


def test_saving_and_status_do_not_query(study, root):
    study.node(COPY, ORDERS, values={"orders": MARCH})
    (root / "shop.db").unlink()
    assert study.stale() == {}
    assert "error" not in study.update(run=False, orders=MARCH | {"params": {"month": "2025-02"}})
    assert study.stale() == {"s": "input `orders` changed"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"sql": "select nope from orders", "params": {}}, "Input `orders`: The query failed"),
        ({"sql": "delete from orders", "params": {}}, "starts with DELETE"),
        ({"params": {}}, "`params` does not give"),
        ({"sheet": 1}, "a query has no `sheet`"),
        ({"lazy": True}, "has to declare it"),
    ],
)
def test_a_query_that_fails_is_one_line_and_leaves_nothing(study, root, change, said):
    result = study.node(COPY, ORDERS, values={"orders": MARCH | change})
    assert said in result["error"] and "\n" not in result["error"]
    assert not [*root.glob(".jupyter-agent/tables/*"), *root.glob("analysis/nodes/*/runs/*")]


def test_a_run_with_a_query_needs_query_and_shows_it(study):
    study.node(COPY, ORDERS, values={"orders": MARCH}, run=False)
    study.project.configure({"allow": "analysis_node"})

    def unasked():
        return call_tool(study.ctx(confirmed=False), "run_analysis_node", {"analysis_node_id": "s"})

    refused = unasked()
    assert "it needs `query`" in str(refused.error)
    assert [each.text for each in refused.plan.previews[:2]] == [SQL, ":month = '2025-03'"]
    assert sum(SQL in each.text for each in refused.plan.previews) == 1
    study.update(run=False, orders=MARCH | {"database": "@file:shop.db"})
    assert unasked().ok


def test_a_workflow_queries_once_and_can_scatter_over_queries(study, monkeypatch):
    asked, write_rows = [], table_inputs.write_rows
    monkeypatch.setattr(
        table_inputs, "write_rows", lambda *given: asked.append(given) or write_rows(*given)
    )
    study.script(COPY, ORDERS, outputs=[{"name": "rows", "path": "rows.csv"}])
    step = {"script_id": "s", "each": "orders", "with": {"orders": {"input": "months"}}}
    inputs = [{"name": "months", "type": "table", "multiple": True}]
    study.call("save_workflow", name="w", inputs=inputs, steps=[step | {"id": e} for e in "ab"])
    months = [MARCH | {"params": {"month": month}} for month in ("2025-02", "2025-03")]
    result = study.call("run_workflow", workflow_id="w", request_param={"months": months})
    assert result["success"] and len(asked) == 2
    assert "3,70.75" in (study.root / "analysis/nodes/w.b.2025-03/output/rows.csv").read_text()
    assert study.stale() == {} and len(asked) == 2


def test_a_report_shows_the_query_and_its_archive_needs_no_database(shop, study, root, monkeypatch):
    shop.run("CREATE TABLE days (day DATE);\nINSERT INTO days VALUES ('2025-03-01')")
    query = MARCH | {"sql": "select day from days where :month > ''"}
    study.node(COPY, ORDERS, values={"orders": query})
    study.report("Days", "s")
    command("export", "@report:days", "-o", "out.html")
    page = (root / "out.html").read_text()
    assert "a query on @db:shop, with :month = 2025-03" in page and "Query on @db:shop" in page
    command("export", "@report:days", "-o", "out.zip")
    with zipfile.ZipFile("out.zip") as archive:
        assert any(query["sql"].encode() in archive.read(each) for each in archive.namelist())
    (root / "shop.db").unlink()
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node")
    command("verify", "out.zip", "--rerun")


@pytest.mark.parametrize("table", [MARCH, {"file": "orders.csv"}], ids=["query", "file"])
def test_a_large_table_gets_its_csv_only_for_a_script_that_may_read_it(study, table, monkeypatch):
    monkeypatch.setattr(table_inputs, "SMALL_CELLS", 0)
    monkeypatch.setattr(streaming, "LARGE_BYTES", 0)
    study.write("orders.csv", "id,amount\n3,70.75\n4,5\n" + "".join(f"{n},1\n" for n in range(30)))
    values = {"orders": table}
    lean = study.node("print(1)", ORDERS, values=values, kind="python", name="lean")
    assert copies(lean) == ["table.parquet"]
    code = "import json; print(open(json.load(open('params.json'))['orders']['path']).read())"
    for result in (
        study.node(code, ORDERS, values=values, kind="python", name="reads"),
        study.node(COPY, ORDERS, values=values),
    ):
        assert copies(result) == ["table.csv", "table.parquet"]
        assert result["log"].startswith('"id","amount"\n3,70.75\n4,5\n')


def test_a_lazy_table_is_the_path_of_its_parquet(study):
    code = "import duckdb\nprint(duckdb.read_parquet(orders).sum('amount').fetchall()[0][0])"
    result = study.call("analyze", name="s", code=code, inputs={"orders": MARCH | {"lazy": True}})
    assert result["log"] == "75.75\n"
    schema = json.loads((study.root / "analysis/scripts/s/io_schema.json").read_text())
    assert schema["inputs"] == [ORDERS | {"lazy": True}]


def test_a_sqlite_file_as_an_input_has_the_rows_of_its_write_ahead_log(study):
    writer = sqlite3.connect("shop.db", isolation_level=None)
    writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO orders (id) VALUES (5)")
    code = (
        "import json, sqlite3; path = json.load(open('params.json'))['db']['path']\n"
        "print(*sqlite3.connect(path).execute('select count(*) from orders').fetchone())"
    )
    made = study.node(code, {"name": "db", "type": "file"}, values={"db": "shop.db"}, kind="python")
    assert made["log"] == "5\n"
    writer.execute("INSERT INTO orders (id) VALUES (6)")
    assert "s" in study.stale()
    assert study.run()["log"] == "6\n"
    writer.close()


def test_a_files_column_may_still_have_the_alias_sql(study):
    study.write("log.csv", "text,n\nselect,1\n")
    values = {"orders": {"file": "log.csv", "sql": "text", "lazy": "n"}}
    declared = ORDERS | {"columns": ["sql", "lazy"]}
    code = 'echo "$PARAM_ORDERS_SQL $PARAM_ORDERS_LAZY"'
    assert study.node(code, declared, values=values)["log"] == "text n\n"
