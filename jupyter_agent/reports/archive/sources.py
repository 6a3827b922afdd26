"""What a run was given, from its params.json and its record, in an archive's terms."""

import posixpath
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from jupyter_agent.databases.queries import QUERY_KEYS
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Input
from jupyter_agent.reports.archive.manifest import Source
from jupyter_agent.reports.lineage import is_queried, short_name
from jupyter_agent.runs import records
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.records import Run


@dataclass(frozen=True)
class Places:
    """Where the project's files go in an archive."""

    project: ProjectFolder
    steps: Mapping[tuple[str, str], str]  # the folder of each run, by its node and id

    def of(self, file_id: str) -> str:
        if (made_by := records.producer(file_id)) and made_by in self.steps:
            return f"{self.steps[made_by]}/{file_id.split('/', 5)[5]}"
        if file_id.startswith(("/", "~/")):
            return f"inputs/@outside/{digest(file_id)[:8]}/{short_name(file_id)}"
        root, colon, rest = file_id.partition(":")
        in_root = colon and root in self.project.settings.data_roots
        return posixpath.normpath(f"inputs/@{root}/{rest}" if in_root else f"inputs/{file_id}")


def sources_of(
    places: Places, run: Run, declared: Input, given: list[dict[str, Any]]
) -> list[Source]:
    """Return an input's sources.

    A DataFrame's source is its Parquet copy. `given` has the input's items as they appear in
    params.json.
    """
    ids = sorted({each.file_id for each in run.input_files if each.input == declared.name})
    items = {each["id"] for each in given}
    asked = declared.items(run.request_param.get(declared.name) or declared.default)
    found = []
    for number, item in enumerate(given):
        fields: dict[str, Any] = {}
        if declared.type == "table":
            # params.json has the reader's options only where saved corrections added to them.
            request = asked[number] if len(asked) == len(given) else None
            options = request.get("options") if isinstance(request, dict) else None
            options = item.get("options", options)
            fields = {
                "sheet": item.get("sheet"),
                "options": options if isinstance(options, dict) else {},
                "columns": {e.name: item[e.name] for e in declared.columns if item.get(e.name)},
            }
        file_id = item["id"]
        if not file_id:
            step = places.steps[run.node_id, run.id].removeprefix("steps/")
            path = f"inputs/@variables/{step}/{item['parquet'].split('/')[-2]}.parquet"
            if is_queried(item):
                fields["query"] = {key: item[key] for key in (*QUERY_KEYS, "types")}
            found.append(Source(id="", path=path, **fields))
            continue
        after = (ids[at] for at in range(bisect_left(ids, file_id), len(ids)))
        matching = takewhile(lambda e: e.startswith(file_id), after)  # noqa: B023
        suffixes = [each.removeprefix(file_id) for each in matching]
        in_folder = [rest for rest in suffixes if rest.startswith("/")]
        beside = [e for e in suffixes if not e or ("/" not in e and file_id + e not in items)]
        members = [""] if declared.type == "table" else in_folder or beside
        seen_as = short_name(file_id) if file_id.startswith(("/", "~/")) else file_id
        found.append(Source(id=seen_as, path=places.of(file_id), members=members, **fields))
    return found
