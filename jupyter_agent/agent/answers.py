"""Checking an answer's numbers against what the conversation's tools returned."""

from __future__ import annotations

from jupyter_agent.agent.recap import table_heads
from jupyter_agent.agent.turn import CallStep, Turn
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.reports.numbers import Number, check_numbers
from jupyter_agent.runs.records import LOG_FILE, producer


def check_answer(project: ProjectFolder, turns: list[Turn], given: str) -> list[Number]:
    """Check the numbers in the last answer.

    Each one's source is the file id of a run's log, "" for another result, or None.

    Numbers that appear in `given`, or in anything that the person wrote, are not checked.
    """
    texts, asked = evidence_of(project, turns)
    return turns[-1].shown.numbers(lambda text: check_numbers(text, texts, f"{given}\n{asked}"))


def evidence_of(project: ProjectFolder, turns: list[Turn]) -> tuple[dict[str, str], str]:
    """Return what the tools returned, by source, and what the person wrote."""
    asked = [turn.prompt for turn in turns]
    asked += (step.answer for turn in turns for step in turn.work if step.type == "question")
    calls = [call for turn in turns for call in turn.calls]
    written = {call.effects.script_id for call in calls if call.replay in ("script", "file")}
    written |= {s.id for turn in turns for s in turn.work if s.type == "script" and s.written}
    sources: dict[str, list[str]] = {}
    for call in reversed(calls):
        if script_id := call.effects.script_id:
            # A number in code was not computed, so it is never evidence. It counts as the person's
            # own unless the model wrote the code.
            asked.append("" if script_id in written else call.evidence)
            continue
        sources.setdefault(_log_of(_run_of(call)), []).append(call.evidence)
        for file_id, head in table_heads(project, call.effects).items():
            sources.setdefault(_log_of(producer(file_id)), []).append(head)
    sources.setdefault("", []).extend(turn.trace.tables for turn in turns)
    runs_first = sorted(sources, key=lambda label: not label)
    texts = {label: "\n".join(sources[label]) for label in runs_first}
    return texts, "\n".join(asked)


def numbers_from_results(answer: str, turns: list[Turn]) -> list[str]:
    """Return the numbers that an answer took from results.

    A replay compares a log only by these numbers.
    """
    numbers = _replayable_numbers(answer, turns)
    return list(dict.fromkeys(each.text for each in numbers if each.source is not None))


def still_in_results(answer: str, checked: list[str], turns: list[Turn]) -> bool:
    """Return whether all the numbers that an answer took from results are still in them."""
    numbers = _replayable_numbers(answer, turns)
    return not any(each.source is None and each.text in checked for each in numbers)


def _replayable_numbers(answer: str, turns: list[Turn]) -> list[Number]:
    """Look up an answer's numbers in only those results that a replay produces again."""
    texts: list[str] = []
    for turn in turns:
        for call in turn.calls:
            if not call.ok or call.replay not in ("node", "preview", "call"):
                continue
            if made_by := _run_of(call):
                is_replayed = made_by in turn.trace.runs
            else:
                is_replayed = not call.effects.id_of("file").startswith("analysis/")
            if is_replayed:
                texts.append(call.effects.log if call.replay == "node" else call.evidence)
    return check_numbers(answer, {"": "\n".join(texts)})


def _run_of(call: CallStep) -> tuple[str, str] | None:
    """Return the run that a call made or looked at, or whose output it read."""
    effects = call.effects
    return effects.runs[0] if effects.run_id else producer(effects.id_of("file"))


def _log_of(made_by: tuple[str, str] | None) -> str:
    if made_by is None:
        return ""
    node, run = made_by
    return f"analysis/nodes/{node}/{f'runs/{run}/' if run else ''}{LOG_FILE}"
