"""The records of a turn, and the listener through which a display follows one."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field

from jupyter_agent.agent.usage import Usage
from jupyter_agent.errors import Denied, suggest
from jupyter_agent.project.recordings import Work
from jupyter_agent.project.reports import Written
from jupyter_agent.reports.filling.filled import Filled
from jupyter_agent.reports.numbers import Number
from jupyter_agent.tools.declaration import Replay, View
from jupyter_agent.tools.effects import Effects, Output
from jupyter_agent.tools.images import without_images
from jupyter_agent.wording import shortened

if TYPE_CHECKING:
    import pandas as pd

    from jupyter_agent.tools.calls import Outcome

# These are fewer than the reader takes, since a run's .txt or .json is seldom a table.
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".feather", ".xlsx")
WITHHELD = "An answer was withheld. Ask with --fresh to have one written that follows the data."


class ReplyStep(BaseModel, frozen=True):
    """What the model said in one reply."""

    type: Literal["reply"] = "reply"
    text: str = ""
    thinking: str = ""
    stop_reason: str = "end_turn"
    filled: Filled | None = None
    """The filled text, if `text` is a template. Of several replies, the last has the whole."""

    @property
    def shown(self) -> Filled:
        return self.filled or Filled(self.text)


class CallStep(BaseModel, frozen=True):
    """One call: its arguments with references unresolved, and its result as a person sees it."""

    type: Literal["call"] = "call"
    tool: str
    arguments: dict[str, Any]
    result: dict[str, Any]
    denied: bool = False
    label: str = ""
    view: View = ""
    replay: Replay = "call"
    effects: Effects = Field(default_factory=Effects)
    evidence: str = ""

    @classmethod
    def of(cls, outcome: Outcome) -> CallStep:
        call, result = outcome.call, without_images(outcome.result)
        if outcome.effects.outputs:  # A long list is cut in the result, and `.runs` has it whole.
            result["outputs"] = outcome.whole["outputs"]
        return cls(
            tool=call.tool,
            arguments=dict(call.arguments),
            result=result,
            denied=isinstance(outcome.error, Denied),
            label=call.label,
            view=call.view,
            replay=outcome.tool.replay if outcome.tool else "never",
            effects=outcome.effects,
            evidence=outcome.evidence,
        )

    @property
    def ok(self) -> bool:
        return self.effects.ok


class Notice(BaseModel, frozen=True):
    """One line from the program to the person."""

    type: Literal["notice"] = "notice"
    kind: Literal["retry", "compaction", "replay", "note", "warning"]
    text: str
    of_setup: bool = False
    """Whether a warning is about the settings or skills, and so casts no doubt on the results."""


Step = Annotated[ReplyStep | CallStep | Notice, Field(discriminator="type")]


class Trace(BaseModel):
    """What later turns of the conversation need to know about this turn."""

    started: float | None = None
    notebook: str = ""
    """The notebook's path from the project's root, if that is known."""
    cell: str = ""
    key: str = ""
    """The file id that its recording has, or would have."""
    results: str = ""
    runs: list[tuple[str, str]] = []
    """The node and id of each run that its recording repeats."""
    checked: list[str] = []
    written: Written | None = None
    """The facts recorded with its answer, if that is a template."""
    rewrite: str = ""
    """What the model wrote in place of all that was withheld."""
    rests_on: list[str] = []
    """The digests of the earlier turns' results that `rewrite` was written for."""
    usual: list[str] = []
    """Those of the reader's warnings that the recording had too."""
    edited: list[str] = []
    """The recorded code that a replay found edited, as in "script `means`"."""
    tables: str = ""
    """What the model was told of the tables that the prompt names."""
    scripts: dict[str, str] = {}
    """By name, the ids of the scripts that the conversation has named so far."""
    wrote: list[str] = []
    """A fingerprint of each script as the model left it, even if the turn was not recorded."""
    recap: str = ""
    holds_data: bool = False


class Turn(BaseModel):
    """One prompt and all that followed from it. `--into` binds this."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    prompt: str = ""
    """As typed, with nothing expanded and credentials removed."""
    model: str = ""
    status: Literal["running", "done", "interrupted", "failed"] = "running"
    error: str = ""
    steps: list[Step] = []
    usage: Usage = Usage()
    numbers: list[Number] = []
    """The numbers in `text`. A source is a run log's file id, "" for another result, or None."""
    recording: str = ""
    """The file id of the recording that it came from or was saved as."""
    replayed: bool = False
    outdated: bool = False
    """Whether the answer, or a part of it, was withheld because it does not fit these results."""
    rewritten: bool = False
    """Whether a model rewrote the outdated answer."""
    scripted: bool = False
    work: list[Work] = []
    trace: Trace = Field(default_factory=Trace)

    @property
    def text(self) -> str:
        """The answer as it is shown."""
        return self.shown.text

    @property
    def template(self) -> str:
        """What the model said after its last call, with any placeholders unfilled."""
        return "".join(step.text for step in self._last_replies).strip()

    @property
    def shown(self) -> Filled:
        last = self._last_replies[-1:]
        return last[0].filled if last and last[0].filled else Filled(self.template)

    @property
    def _last_replies(self) -> list[ReplyStep]:
        """The replies of the answer. There are several only if one was cut off and continued."""
        last = takewhile(lambda step: not isinstance(step, CallStep), reversed(self.steps))
        replies = (step for step in last if isinstance(step, ReplyStep))
        return [*takewhile(lambda step: step.stop_reason != "sent_back", replies)][::-1]

    @property
    def calls(self) -> list[CallStep]:
        return [step for step in self.steps if isinstance(step, CallStep)]

    @property
    def final_effects(self) -> list[Effects]:
        """The effects of the runs that worked or are still going, without superseded attempts."""
        every = (call.effects for call in self.calls)
        ran = [each for each in every if each.outputs is not None or each.left_going]
        last, kept = {each.subject: each for each in ran}, set(self.trace.runs)
        # A node may have run more than once on purpose, such as for each of two files.
        final = (e for e in ran if e is last[e.subject] or (e.runs and kept.issuperset(e.runs)))
        return list({(each.subject, *each.runs): each for each in final}.values())

    @property
    def warnings(self) -> list[str]:
        """The warnings from the checks, the table reader and the scripts."""
        notices = (step for step in self.steps if isinstance(step, Notice))
        found = [each.text for each in notices if each.kind == "warning" and not each.of_setup]
        found += (text for effects in self.final_effects for text in effects.warnings)
        if self.outdated and not (self.rewritten or self.trace.written):
            found.append(WITHHELD)
        return list(dict.fromkeys(found))

    @property
    def runs(self) -> list[dict[str, Any]]:
        """The result of each run, in order, failed ones too."""
        runs = {call.effects.run_id: call.result for call in self.calls if call.effects.run_id}
        return list(runs.values())

    @property
    def files(self) -> dict[str, Path]:
        """What the last successful run of each node made, by the output's name.

        Where two nodes use one name, the later has it and the earlier is `NODE/NAME`.
        """
        latest: dict[str, list[Output]] = {}
        for effects in (call.effects for call in self.calls):
            if effects.subject and effects.outputs is not None:
                latest.pop(effects.subject.id, None)
                latest[effects.subject.id] = effects.outputs
        files: dict[str, Path] = {}
        for node, outputs in reversed(latest.items()):
            names = Counter(output.name for output in outputs)
            for output in outputs:
                path = Path(output.path)
                # A pattern such as `*.png` gives all of its files one name.
                name = output.name if names[output.name] == 1 else path.name
                choices = (name, f"{node}/{name}", output.file_id)
                files[next((key for key in choices if key not in files), name)] = path
        return files

    @property
    def values(self) -> dict[str, Any]:
        """The values that its successful runs glued, by name. A later run's value wins."""
        return {name: value for each in self.final_effects for name, value in each.values.items()}

    @property
    def tables(self) -> Tables:
        """The files that are tables, as data frames."""
        files = self.files.items()
        return Tables({name: path for name, path in files if path.suffix.lower() in TABLE_SUFFIXES})

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        text = shortened(self.text, 60)
        return f"<Turn {self.status}: text={text!r}, files={list(self.files)}>"


class Tables(Mapping[str, "pd.DataFrame"]):
    """Data frames by name, each read when it is asked for."""

    def __init__(self, paths: dict[str, Path]) -> None:
        self._paths = paths

    def __getitem__(self, name: str) -> pd.DataFrame:
        from jupyter_agent.tables import read_table

        if name not in self._paths:
            raise KeyError(
                f"No table {name!r} among {list(self)}. {suggest(str(name), self)}".strip()
            )
        return read_table(self._paths[name])

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"<Tables {list(self)}>"


class Listener:
    """Follows the model's side of a turn, in the thread that asked. Calls go to the observer.

    This base class ignores every event. A subclass overrides those that it needs.
    """

    def on_text(self, delta: str) -> None:
        """Receive more of the reply's text."""

    def on_values(self, fill: Callable[[str], Filled | None]) -> None:
        """Prepare for a reply. `fill` fills in its text so far, if that is a template."""

    def on_thinking(self, delta: str) -> None:
        """Receive more of the model's summary of its thinking, which includes its narration."""

    def on_drafting(self, tool: str) -> None:
        """The model has begun to write a call, which takes a while if it holds a script."""

    def on_reply(self, reply: ReplyStep) -> None:
        """The reply that was streaming is whole."""

    def on_discard(self) -> None:
        """What has streamed since the last whole reply is void."""

    def on_notice(self, notice: Notice) -> None:
        """Something that the person should know of, such as a wait before a retry."""

    def on_end(self, turn: Turn) -> None:
        """The turn is over, whatever its status. If it is not `done`, an exception follows."""
