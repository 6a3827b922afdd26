"""Upgrading the calls of a format 1 conversation, which stored results but not effects."""

import json
from typing import Any

from jupyter_agent.runs.records import producer
from jupyter_agent.tools.registry import builtin_tool


def upgraded_call(step: dict[str, Any]) -> dict[str, Any]:
    tool, result = builtin_tool(step["tool"]), step["result"]
    effects = {key: result[key] for key in ("error", "hint") if isinstance(result.get(key), str)}
    effects["status"] = "error" if "error" in result else "done"
    label = step["tool"].replace("_", " ").capitalize()
    if tool is None:
        return step | {"label": label, "effects": effects, "evidence": json.dumps(result)}
    if tool.replay in ("node", "run workflow"):
        effects["status"] = result.get("status", effects["status"])
    elif result.get("exit_code") and tool.replay == "call":
        effects["status"] = "failed"
    for kind in ("script", "file", "workflow", "analysis_node"):
        if subject := result.get(f"{kind}_id"):
            effects["subject"] = {"kind": kind, "id": subject}
    if result.get("success") and "outputs" in result:
        effects["outputs"] = result["outputs"]
        effects["runs"] = [*dict.fromkeys(producer(each["file_id"]) for each in result["outputs"])]
    if result.get("run_id"):
        effects["runs"] = [(result["analysis_node_id"], result["run_id"])]
    return step | {
        "label": f"{label} {effects.get('subject', {}).get('id', '')}".strip(),
        "view": tool.view,
        "replay": tool.replay,
        "effects": effects | {"log": result.get("log") or result.get("output") or ""},
        "evidence": tool.evidence_in(result),
    }
