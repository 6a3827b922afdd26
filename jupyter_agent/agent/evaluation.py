"""Asking questions whose answers are known, each in a scratch copy of the project."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import Field, StrictInt, StrictStr, ValidationError

from jupyter_agent.agent.active import Stopped
from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.model import TooLong
from jupyter_agent.agent.transcript import transcript
from jupyter_agent.agent.turn import Listener, Turn
from jupyter_agent.errors import NobodyToAsk, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.settings import SETTINGS_FILE
from jupyter_agent.project.storage import check_version, explain
from jupyter_agent.project.templates import Section
from jupyter_agent.reports.numbers import stated_values
from jupyter_agent.wording import size

FORMAT_VERSION = 1
LARGEST_COPY = 5 * 10**9
LONGEST_TRANSCRIPT = 1_000_000

Expected = Annotated[StrictStr, Field(pattern=r"\S")] | StrictInt | Decimal


class Question(Section):
    name: str = Field(default="", pattern=r"^[\w-]*$", max_length=100)
    prompt: str = Field(pattern=r"\S")
    expect: list[Expected] = Field(min_length=1)


class _File(Section):
    format_version: int = FORMAT_VERSION
    questions: list[Question] = Field(min_length=1)


@dataclass(frozen=True)
class Score:
    question: Question
    turn: Turn
    seconds: float

    @property
    def missing(self) -> list[Expected]:
        answer = self.turn.text if self.turn.status == "done" else ""
        return [value for value in self.question.expect if not states(answer, value)]

    @property
    def failed_calls(self) -> int:
        return sum(not call.ok for call in self.turn.calls)


def read_questions(path: Path) -> list[Question]:
    """Each with a name of its own, which is its number unless the file gives one."""
    try:
        # As Decimal, so that 4.50 keeps the precision that it was written with.
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        check_version(data.get("format_version"), FORMAT_VERSION, str(path))
        questions = _File.model_validate(data).questions
    except ValidationError as error:
        raise UserError(
            f"{path}: {explain(error)}.",
            hint='Each [[questions]] needs a prompt, and values as in expect = ["North", 12.5].',
        ) from error
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    named: dict[str, Question] = {}
    for number, question in enumerate(questions, 1):
        name = question.name or str(number)
        if name.casefold() in named:
            raise UserError(f"{path} has two questions named `{name}`.")
        named[name.casefold()] = question.model_copy(update={"name": name})
    return list(named.values())


def states(answer: str, value: Expected) -> bool:
    """Whether it has a text as whole words, or a number that rounds to the one given."""
    if isinstance(value, str):
        words = r"\s+".join(map(re.escape, value.split()))
        return re.search(rf"(?<![^\W_]){words}(?![^\W_])", answer, re.IGNORECASE) is not None
    slack = 0.5000001 * 10.0 ** int(Decimal(value).as_tuple().exponent)
    return any(abs(stated - float(value)) <= slack for stated in stated_values(answer))


def evaluate(
    project: ProjectFolder,
    questions: Sequence[Question],
    folder: Path,
    answers: Path,
    listener: Listener,
) -> Iterator[Score]:
    """Ask each in a folder of its name under `folder`. The file `answers` is left out.

    A turn that is stopped counts as wrong. A model that cannot be reached is no score, and raises.
    """
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as shared:
        copy = Path(shared, "project")
        _copy_project(project, copy, answers)
        for question in questions:
            # Links, so that large data is copied once. Tools replace files, and edit none.
            shutil.copytree(copy, folder / question.name, copy_function=os.link)
            with _scratch_home(project, Path(shared, "homes", question.name)):
                score = _ask(question, ProjectFolder(folder / question.name), listener)
            yield score


def _ask(question: Question, project: ProjectFolder, listener: Listener) -> Score:
    conversation = Conversation(project)
    conversation.configure({"replay": "off"})
    conversation.permissions.grants |= {"write", "analysis_node"}
    began = time.monotonic()
    with suppress(Stopped, TooLong, NobodyToAsk):
        conversation.ask(question.prompt, listener=listener)
    turn = conversation.last
    assert turn
    texts = [transcript(history.messages, LONGEST_TRANSCRIPT) for history in conversation.sent()]
    ending = f"[{turn.status}] {turn.error or turn.text}\n"
    (project.root / "transcript.txt").write_text("\n\n".join([*texts, ending]), errors="replace")
    return Score(question, turn, time.monotonic() - began)


def _copy_project(project: ProjectFolder, target: Path, answers: Path) -> None:
    """The files that tools may read, less the answers and what earlier turns recorded."""
    paths = {name: project.root / name for name in project.files.walk(project.root)}
    paths = {
        name: path
        for name, path in paths.items()
        if not name.startswith("analysis/recordings/") and not path.samefile(answers)
    }
    if (total := sum(path.stat().st_size for path in paths.values())) > LARGEST_COPY:
        raise UserError(
            f"The project holds {size(total)}, and at most {size(LARGEST_COPY)} is copied.",
            hint="Move large data to a folder under `data_roots`, which is read where it is.",
        )
    target.mkdir()
    (target / SETTINGS_FILE).touch()
    for name, path in paths.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / name)


@contextmanager
def _scratch_home(project: ProjectFolder, home: Path) -> Iterator[None]:
    """The user's settings and skills. Their memories neither help the model nor are added to."""
    home.mkdir(parents=True)
    for name in (SETTINGS_FILE, "skills"):
        if (project.home.path / name).exists():
            (home / name).symlink_to(project.home.path / name)
    os.environ["JUPYTER_AGENT_HOME"] = str(home)
    try:
        yield
    finally:
        os.environ["JUPYTER_AGENT_HOME"] = str(project.home.path)
