"""Checking an answer's numbers against what the conversation's tools returned."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from jupyter_agent.agent.recap import table_heads
from jupyter_agent.agent.recordings.own_runs import runs_of
from jupyter_agent.agent.turn import CallStep, Turn
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.reports.numbers import Number, check_numbers
from jupyter_agent.runs.records import LOG_FILE, producer

# These return a model's words, or code: a number there was never computed.
_NO_EVIDENCE = re.compile(r"run_subagent|.*_(memory|skill|skill_resource|script)|(write|edit)_file")
_NO_DATA = re.compile(r"(.*_)?(id|path|dir|seconds)|command|outputs|exit_code|cache_reason")
_COMPUTED = ("log", "output", "sheets", "content")


def check_answer(project: ProjectFolder, turns: list[Turn], given: str) -> list[Number]:
    """The numbers of the last turn's answer. Each source is the file id of a run's log, or ""."""
    sources: dict[str, list[str]] = {}
    for turn in reversed(turns):
        for call in reversed(turn.calls):
            reads_code = str(call.result.get("file_id")).startswith("analysis/scripts/")
            if not (reads_code or call.denied or _NO_EVIDENCE.fullmatch(call.tool)):
                sources.setdefault(_run_of(call), []).extend(_texts(call.result))
                for file_id, head in table_heads(project, call.result).items():
                    sources.setdefault(_log_of(*producer(file_id) or ("", "")), []).append(head)
    runs_first = sorted(sources, key=lambda label: not label)
    asked = [given, *(turn.prompt for turn in turns)]
    asked += (step.answer for turn in turns for step in turn.work if step.type == "question")
    texts = {label: "\n".join(sources[label]) for label in runs_first}
    return check_numbers(turns[-1].text, texts, "\n".join(asked))


def lasting_numbers(answer: str, turns: list[Turn]) -> list[Number]:
    """An answer's numbers, looked up in only those results that a replay gives again."""
    texts: list[str] = []
    for turn in turns:
        for call in turn.calls:
            file_id = str(call.result.get("file_id", ""))
            if made_by := next(iter(runs_of(call.result)), producer(file_id)):
                lasts = made_by in turn.trace.runs
            else:
                lasts = not (file_id.startswith("analysis/") or _NO_EVIDENCE.fullmatch(call.tool))
            if call.ok and lasts and not call.tool.startswith("get_"):
                texts += _texts({key: call.result.get(key) for key in _COMPUTED})
    return check_numbers(answer, {"": "\n".join(texts)})


def _run_of(call: CallStep) -> str:
    result = call.result
    node, run = producer(str(result.get("file_id"))) or (
        result.get("analysis_node_id"),
        result.get("run_id"),
    )
    return _log_of(node, run)


def _log_of(node: str | None, run: str | None) -> str:
    if not node:
        return ""
    return f"analysis/nodes/{node}/{f'runs/{run}/' if run else ''}{LOG_FILE}"


def _texts(result: dict[str, Any]) -> Iterator[str]:
    def walk(value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                if not (isinstance(item, str) and item.startswith("/")):
                    yield key
                    yield from walk(item)
        elif isinstance(value, list):
            for item in value:
                yield from walk(item)
        else:
            yield str(value)

    return walk({key: each for key, each in result.items() if not _NO_DATA.fullmatch(key)})
