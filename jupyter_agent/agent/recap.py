"""A turn as plain text, for a history that it did not happen in."""

from __future__ import annotations

import json

from jupyter_agent.agent.transcript import clip
from jupyter_agent.tools.calls import Outcome

LONGEST_CALL = 3_000
LONGEST_RESULTS = 24_000
_NOISE = ("_path", "_dir", "_seconds", "params_json", "resolved_inputs", "cache_reason")


def tell_call(outcome: Outcome) -> str:
    """Only what has passed the checkpoint."""
    result = {k: v for k, v in outcome.shared.items() if k not in ("image", "images")}
    told = {
        key: value
        for key, value in result.items()
        if value not in (None, "", []) and (key == "script_file_path" or not key.endswith(_NOISE))
    }
    return f"[{outcome.call.tool}] {clip(json.dumps(told, ensure_ascii=False), LONGEST_CALL)}"


def tell_calls(calls: list[str]) -> str:
    return clip("\n".join(calls), LONGEST_RESULTS)
