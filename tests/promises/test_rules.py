"""The rules that every tool keeps to."""

import subprocess
from pathlib import Path

from jupyter_agent.tools.registry import builtin_tools

TOOLS = builtin_tools()
KINDS = {
    "analysis_node_id": "analysis_node",
    "container_template_id": "container",
    "dataset_id": "dataset",
    "file_id": "file",
    "report_id": "report",
    "script_id": "script",
    "workflow_id": "workflow",
}


def paths_in(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(each, dict | list):
            yield from paths_in(each) if key != "io_schema" else ()
        elif str(key).endswith(("path", "_dir")) and each:
            yield each


def test_every_tool_takes_references_echoes_ids_and_gives_absolute_paths(call, every_call):
    """It also shows that no other test here passes on a call that fails for another reason."""
    assert every_call.keys() == TOOLS.keys()
    failed = set()
    for name, arguments in every_call.items():
        ids = {key: each for key, each in arguments.items() if key in KINDS}
        result = call(name, **arguments | {key: f"@{KINDS[key]}:{ids[key]}" for key in ids})
        assert ids.items() <= result.items(), name
        assert all(path.startswith("/") for path in paths_in(result)), name
        if "error" in result and not TOOLS[name].needs_notebook:
            failed.add(name)
    assert failed == {"run_subagent", "set_permission_mode", "update_agent_analysis"}


def test_an_unknown_id_gets_the_nearest(call, every_call):
    usual = {"container_template_id": "host", "report_id": "r"}
    for name, arguments in every_call.items():
        for key in KINDS.keys() & TOOLS[name].input_schema["properties"]:
            meant = (usual | arguments)[key]
            result = call(name, **arguments | {key: f"{meant}x"})
            assert (result[key], repr(meant) in result["hint"]) == (f"{meant}x", True), name


def test_in_an_update_an_empty_string_changes_nothing(call, root, every_call):
    def manifests():
        found = (*root.glob("analysis/*/*/[ns][oc]*.json"), root / "analysis/nodes/c/run.sh")
        return {path: path.read_bytes() for path in found}

    call("update_script", script_id="s", description="Copies.", container_template_id="host")
    before = manifests()
    for name in (name for name in TOOLS if name.startswith("update_")):
        schema = TOOLS[name].input_schema
        [key] = schema["required"]
        item_id = every_call[name][key]
        arguments = dict.fromkeys(schema["properties"], "") | {key: item_id}
        if "run" in arguments:
            arguments |= {"node_name": item_id, "run": False}
        assert call(name, **arguments)["changed"] == []
    assert manifests() == before


def test_every_list_is_paged(call, root):
    call("create_dataset", name="all")
    settings = ""
    for number in range(21):
        (root / f"{number}.txt").touch()
        call("create_script", name="s", script_type="shell")
        call("add_file_to_dataset", dataset_id="all", path=f"{number}.txt")
        call("create_agent_analysis", name="c", command="true", run=False)
        settings += f'[templates.t{number}]\nruntime = "host"\n'
    (root / "jupyter-agent.toml").write_text(settings)
    lists = {
        "get_dataset": ("files", {"dataset_id": "all"}),
        "list_container_templates": ("container_templates", {}),
        "list_files": ("files", {"pattern": "*.txt"}),
        "list_project_scripts": ("scripts", {}),
        "list_resources": ("items", {"kind": "analysis_node"}),
    }
    for name, (key, arguments) in lists.items():
        first, second = (call(name, **arguments, page=page) for page in (1, 2))
        assert (len(first[key]), first["next_page"], "next_page" in second) == (20, 2, False)
        assert first["total"] == 20 + len(second[key]) > 20
        assert "error" in call(name, **arguments, page=0)


def test_no_path_gets_any_tool_out_of_the_project(call, root, every_call):
    far = root.parent / "far.csv"
    far.write_text("a,b\n1,2\n")
    (root / "link.csv").symlink_to(far)
    (root / "linked").symlink_to(root.parent)
    for path in ("../far.csv", str(far), "link.csv", "linked/far.csv"):
        try_every_path_argument(call, every_call, path)
    assert far.read_text() == "a,b\n1,2\n"


def try_every_path_argument(call, every_call, path):
    request = {"request_param": {"data": path}}
    steps = [{"id": "one", "script_id": "s", "with": {"data": {"value": path}}}]
    call("save_workflow", name="w", steps=steps)
    for name, arguments in {
        "add_file_to_dataset": {"path": path},
        "create_script_analysis": request,
        "edit_file": {"path": path, "old": "a"},
        "load_skill_resource": {"path": str(Path("../../..", path))},
        "read_file_by_id": {"file_id": path},
        "run_workflow": {},
        "save_report": {"items": [{"name": "x", "file_id": path}]},
        "update_script_analysis": request,
        "view_file": {"path": path},
        "write_file": {"path": path},
    }.items():
        said = "leads out" if name == "load_skill_resource" else "outside"
        assert said in call(name, **every_call[name] | arguments)["error"], name


def test_git_gets_no_result_and_no_absolute_path(call, root, every_call):
    for name, arguments in every_call.items():
        call(name, **arguments)
    subprocess.run(["git", "init", "--quiet"], check=True)
    listed = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-standard"], text=True)
    texts = {name: (root / name).read_text(errors="replace") for name in listed.split("\0")[:-1]}
    assert "analysis/nodes/s/node.json" in texts
    assert [name for name, text in texts.items() if str(root.parent) in text] == []
    with_cells = {name for name, text in texts.items() if "MARKER" in text}
    assert with_cells == {"birds.csv", "birds.db", "analysis/datasets/d/birds.csv"}
