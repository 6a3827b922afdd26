"""Where results came from: the very runs that made them, back to the raw inputs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_agent.databases.queries import QUERY_KEYS
from jupyter_agent.errors import UserError
from jupyter_agent.project.credentials import REDACTED, named_credentials
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import FILE_KEYS, OWN_PARAMS
from jupyter_agent.project.nodes import PARAMS_FILE
from jupyter_agent.project.references import parse_reference
from jupyter_agent.runs import records
from jupyter_agent.runs.hashes import Hashes
from jupyter_agent.runs.input_files import HIDDEN_DATA
from jupyter_agent.runs.records import InputFile, Run

MOST_LISTED = 5


def maker(project: ProjectFolder, file_id: str) -> Run | None:
    """The run that made a file, if one did and it is still here."""
    if not (made_by := records.producer(file_id)):
        return None
    run_id = made_by[1] or records.latest_id(project, made_by[0])
    return records.load_run(project, made_by[0], run_id) if run_id else None


def with_upstream(project: ProjectFolder, runs: Iterable[Run]) -> list[Run]:
    """Return these runs and all those upstream, each after the runs whose outputs it reads."""
    ordered: list[Run] = []
    seen: set[tuple[str, str]] = set()

    def unseen(run: Run) -> Iterator[Run]:
        for file in run.input_files:
            if records.producer(file.file_id) not in seen and (
                made := maker(project, file.file_id)
            ):
                yield made

    # The stack is explicit, since a chain may be longer than Python's recursion limit.
    stack: list[tuple[Run | None, Iterator[Run]]] = [(None, iter(runs))]
    while stack:
        consumer, producers = stack[-1]
        if (run := next(producers, None)) is None:
            stack.pop()
            ordered += [consumer] if consumer else []
        elif (run.node_id, run.id) not in seen:
            seen.add((run.node_id, run.id))
            stack.append((run, unseen(run)))
    return ordered


def raw_inputs(runs: list[Run]) -> list[InputFile]:
    """Return the files that these runs read and that none of them made."""
    own = {(run.node_id, run.id) for run in runs}
    taken = {(each.file_id, each.sha256): each for run in runs for each in run.input_files}
    return [each for each in taken.values() if records.producer(each.file_id) not in own]


def real_path(project: ProjectFolder, file_id: str) -> Path:
    """Return the real path of a run's input or output.

    Zarr's hidden files are allowed, since they are data and runs are given them.
    """
    folder, _, name = file_id.rpartition("/")
    if name in HIDDEN_DATA:
        real = project.files.readable(folder) / name
        if real.is_file() and not real.is_symlink():
            return real
    return project.files.readable(file_id)


def since(project: ProjectFolder, file: InputFile, hashes: Hashes) -> str:
    """Say what has happened to a file since a run read it, or return "" if it is unchanged."""
    try:
        same = hashes.of(real_path(project, file.file_id))[0] == file.sha256
    except (UserError, OSError):
        return "gone, or out of reach"
    return "" if same else "changed since"


def given_to(project: ProjectFolder, run: Run) -> dict[str, Any]:
    """Return the inputs that a run received, with defaults and variables filled in."""
    with suppress(UserError, OSError, ValueError):
        params = json.loads(project.files.readable(f"{run.folder_id}/{PARAMS_FILE}").read_bytes())
        return {name: value for name, value in params.items() if name not in OWN_PARAMS}
    return {}


def credentials(project: ProjectFolder, run: Run) -> dict[str, list[str]]:
    """Return the credentials that a run was given, by input.

    They are read from the run, since the variables that held them may be gone.
    """
    found = {}
    for name, value in given_to(project, run).items():
        reference = parse_reference(run.request_param.get(name))
        names = (name, (reference and reference.variable) or "")
        texts = [text for each in names for text in named_credentials(each, value, project.root)]
        if texts := [value] if name in run.secret_inputs else texts:
            found[name] = texts
    return found


def credentials_behind(project: ProjectFolder, runs: Iterable[Run]) -> set[str]:
    """Return the credentials that were given to these runs and to all those upstream."""
    given = (credentials(project, run) for run in with_upstream(project, runs))
    return {text for each in given for texts in each.values() for text in texts}


def hiding(secrets: list[str], value: Any) -> Any:
    """Replace the credentials in an input's value, even those too short for a redactor."""
    if secrets and isinstance(value, dict):
        return {key: hiding(secrets, item) for key, item in value.items()}
    if secrets and isinstance(value, list):
        return [hiding(secrets, item) for item in value]
    return REDACTED if secrets and str(value) in secrets else value


def parameters(project: ProjectFolder, run: Run) -> dict[str, str]:
    """A run's inputs, worded for a reader."""
    secret, given = credentials(project, run), given_to(project, run)
    return {name: _describe(hiding(secret.get(name, []), value)) for name, value in given.items()}


def is_queried(table: Any) -> bool:
    """Whether a value in a run's params.json is the table of a query."""
    return isinstance(table, dict) and table.get("format") == "query" and "parquet" in table


def queries(project: ProjectFolder, run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each query that a run took the rows of, with its input's name."""
    for name, value in given_to(project, run).items():
        items = value if isinstance(value, list) else [value]
        yield from ((name, each) for each in items if is_queried(each))


def table_copy(run: Run, table: dict[str, Any]) -> str:
    """The id of the Parquet copy that a run keeps of one of the tables in its params.json."""
    return "/".join([run.folder_id, *table["parquet"].split("/")[-3:]])


def short_name(file_id: str) -> str:
    """Return a name without this machine's folders, as in `clean/rows.csv` for a node's output."""
    if not (made_by := records.producer(file_id)):
        return file_id.rpartition("/")[2] if file_id.startswith(("/", "~/")) else file_id
    return made_by[0] + records.in_run(file_id, "").split("/", 3)[3].removeprefix("output")


def image_name(run: Run) -> str:
    """An image that is a file goes by its name, since its path means nothing elsewhere."""
    return run.image.rpartition("/")[2] if run.image.startswith("/") else run.image


def environment(run: Run) -> str:
    if run.image:
        return f"image {image_name(run)}, digest {run.facts.environment.rpartition(':')[2][:12]}"
    return f"the computer's own packages (template {run.template_id})"


def _describe(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - MOST_LISTED:,} more" if value[MOST_LISTED:] else ""
        return ", ".join(map(_describe, value[:MOST_LISTED])) + more
    if not isinstance(value, dict) or "id" not in value:
        return value if isinstance(value, str) else json.dumps(value)
    name = short_name(value.get("id", "")) or "a DataFrame of the notebook"
    if is_queried(value):
        name = f"a query on {value['database']}"
        name += "".join(
            f", with :{key} = {_describe(each)}" for key, each in value["params"].items()
        )
        value = {key: each for key, each in value.items() if key not in QUERY_KEYS}
    choices = [f"{key}: {_describe(each)}" for key, each in value.items() if key not in FILE_KEYS]
    return f"{name} ({'; '.join(choices)})" if choices else name
