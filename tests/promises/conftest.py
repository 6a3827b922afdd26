"""A project that has one of everything, and a valid call of every tool on it."""

import sqlite3
from contextlib import closing

import pytest

from support.analyses import make_analyses
from support.weather import open_meteo

COPY = 'cat "$PARAM_DATA" | tee output/copy.csv'


@pytest.fixture
def analyses(request, root):
    return make_analyses(request, root)


@pytest.fixture
def weather(monkeypatch):
    with open_meteo(monkeypatch) as service:
        yield service


@pytest.fixture
def every_call(analyses, weather):
    """Arguments by tool. The table's cells hold MARKER, and every run prints and copies them."""
    analyses.write("birds.csv", "species,mass\nMARKER-1,3750\nMARKER-2,5000\nMARKER-3,MARKER-4\n")
    analyses.write("analysis/STATE.md", "before")
    analyses.write("analysis/skills/k/SKILL.md", "---\nname: k\ndescription: Count.\n---\nCount.")
    analyses.write("analysis/skills/k/more.md", "More.")
    with closing(sqlite3.connect("birds.db")) as database:
        database.execute("CREATE TABLE birds AS SELECT 'MARKER-5' AS species")
    data = {"name": "data", "type": "table", "default": "birds.csv"}
    copy = {"name": "copy", "path": "copy.csv"}
    assert analyses.node(COPY, data, outputs=[copy])["success"]
    show = 'cat "$PROJECT_DIR/birds.csv"'
    steps = [{"id": "one", "script_id": "s", "with": {"data": {"value": "birds.csv"}}}]
    items = [{"name": "Node", "analysis_node_id": "s"}, {"name": "File", "file_id": "birds.csv"}]
    made = [
        analyses.call("create_agent_analysis", name="c", command=show, run=False),
        analyses.call("create_dataset", name="d"),
        analyses.call("save_workflow", name="w", steps=steps),
        analyses.call("save_report", title="r", items=items),
        memory := analyses.call("save_memory", content="Masses are in grams."),
    ]
    assert [each for each in made if "error" in each] == []
    script, node = {"script_id": "s"}, {"analysis_node_id": "s"}
    request = {"request_param": {"data": "birds.csv"}}
    return {
        "add_file_to_dataset": {"dataset_id": "d", "path": "birds.csv", "is_copy": True},
        "analyze": {"name": "a", "code": "birds", "inputs": {"birds": "@file:birds.csv"}},
        "ask_user": {"question": "Which?"},
        "build_analysis_node_params": node | request,
        "create_agent_analysis": {"name": "c2", "command": show},
        "create_dataset": {"name": "d2"},
        "create_script": {"name": "s2"},
        "create_script_analysis": script | request,
        "describe_database": {"database": "birds.db", "table": "birds"},
        "edit_cell": {"cell": "c0", "code": "1"},
        "edit_file": {"path": "analysis/STATE.md", "old": "before", "new": "after"},
        "forget_memory": {"memory_id": memory["memory_id"]},
        "get_analysis_node": node,
        "get_container_template": {"container_template_id": "host"},
        "get_dataset": {"dataset_id": "d"},
        "get_project_database_path": {},
        "get_report_context": {"report_id": "r"},
        "get_script": script,
        "get_skill": {"name": "k"},
        "get_weather": {"city": "Portland"},
        "get_workflow": {"workflow_id": "w"},
        "insert_cell": {"code": "1"},
        "inspect_variable": {"name": "birds"},
        "list_container_templates": {},
        "list_files": {},
        "list_project_scripts": {},
        "list_resources": {"kind": "analysis_node"},
        "load_skill_resource": {"name": "k", "path": "more.md"},
        "project_status": {},
        "query_database": {"database": "birds.db", "sql": "select * from birds"},
        "read_cells": {"outputs": True},
        "read_file_by_id": {"file_id": "birds.csv"},
        "recall_memory": {"query": "grams"},
        "run_analysis_node": node | {"force": True},
        "run_python": {"code": "open('made.txt', 'w'); print(birds); int(birds.mass[2])"},
        "run_subagent": {"agent_type": "explore", "task": "Look."},
        "run_workflow": {"workflow_id": "w", "force": True},
        "save_memory": {"content": "Lengths are in millimetres."},
        "save_report": {"title": "r2", "items": items},
        "save_workflow": {"name": "w2", "steps": steps},
        "set_permission_mode": {"mode": "default"},
        "stop_analysis_node": node,
        "terminal_exec": {"command": "cat birds.csv"},
        "update_agent_analysis": {"analysis_node_id": "c", "command": f"{show}; exit 3"},
        "update_script": script | {"description": "Copies."},
        "update_script_analysis": node | {"node_name": "renamed"},
        "verify_audit_chain": {},
        "view_file": {"path": "birds.csv"},
        "write_file": {"path": "analysis/scripts/s/notes.md", "content": "x"},
    }
