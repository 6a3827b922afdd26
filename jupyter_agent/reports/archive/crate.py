"""ro-crate-metadata.json: the archive in the terms of the Process Run Crate profile."""

import json
import mimetypes
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from jupyter_agent.errors import UserError
from jupyter_agent.project.nodes import COMMAND_FILE
from jupyter_agent.project.scripts import MAIN_FILES
from jupyter_agent.reports.archive.manifest import SUMS_FILE, Entry, Manifest, Step
from jupyter_agent.wording import as_text, utc_time

PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
_TERMS = "https://w3id.org/ro/terms/workflow-run#"
_USED_TERMS = ("ContainerImage", "containerImage", "environment", "registry", "sha256", "tag")
_LANGUAGES = {
    "python": "Python",
    "r": "R",
    "shell": "Bash",
    "qmd": "Quarto",
    "jupyter": "Jupyter Notebook",
}


def require_library() -> None:
    try:
        import rocrate  # noqa: F401
    except ImportError as error:
        raise UserError(
            "Making an archive needs the library rocrate.",
            hint="Install it with: pip install rocrate",
        ) from error


def metadata(manifest: Manifest, written: Mapping[str, Entry]) -> str:
    """Return the crate's metadata as JSON. `written` has every file in the archive so far."""
    builder = _Builder(manifest, written)
    builder.crate.root_dataset["mentions"] = [builder.action(step) for step in manifest.steps]
    return json.dumps(builder.crate.metadata.generate(), indent=1, ensure_ascii=False) + "\n"


class _Builder:
    def __init__(self, manifest: Manifest, written: Mapping[str, Entry]) -> None:
        from rocrate.rocrate import ROCrate

        self._manifest = manifest
        self.crate = crate = ROCrate(version="1.1")  # The profile builds on this version.
        crate.metadata.extra_terms |= {term: _TERMS + term for term in _USED_TERMS}
        crate.name = manifest.title
        crate.description = (
            f"Results, with the code, parameters and logs of the runs that made them, from "
            f"{manifest.made_with}. Check them with: jupyter-agent verify --rerun"
        )
        crate.license = "No licence is stated. Ask the author before you pass this on."
        crate.root_dataset["conformsTo"] = self._entity(
            PROFILE, "CreativeWork", name="Process Run Crate", version="0.5"
        )
        crate.add_file(
            dest_path=SUMS_FILE, properties={"name": SUMS_FILE, "encodingFormat": "text/plain"}
        )
        self._files = {
            path: crate.add_file(dest_path=path, properties=_described(path, entry))
            for path, entry in written.items()
        }
        for path, entry in manifest.files.items():
            if not entry.included:
                note = "Only its hash is in this crate."
                self._files[path] = self._entity(
                    f"#{quote(path)}", "CreativeWork", description=note, **_described(path, entry)
                )
        self._mains = {folder: self._main(folder, written) for folder in manifest.scripts}

    def action(self, step: Step) -> Any:
        step_id = f"#{quote(step.folder)}"

        def values(kind: str, named: Mapping[str, Any]) -> list[Any]:
            return [
                self._entity(
                    f"{step_id}/{kind}/{quote(name)}",
                    "PropertyValue",
                    name=name,
                    value=as_text(value),
                )
                for name, value in named.items()
            ]

        inputs = [self._files[path] for path in dict.fromkeys(step.taken())]
        action = self._entity(
            step_id,
            "CreateAction",
            name=step.node_id,
            description=f"The run {step.run_id} of the node {step.node_id}.",
            instrument=self._mains[step.code],
            object=[*inputs, *values("parameters", step.values)],
            result=[self._files[path] for path in step.made.values()],
            environment=values("variables", step.variables),
            containerImage=self._image(step) if step.image else None,
            subjectOf=self._files[step.log],
            startTime=utc_time(step.started),
            endTime=utc_time(step.finished),
            actionStatus="http://schema.org/CompletedActionStatus",
        )
        self._files[step.log]["about"] = action
        return action

    def _main(self, folder: str, written: Mapping[str, Entry]) -> Any:
        script = self._manifest.scripts[folder].script
        path = f"{folder}/{MAIN_FILES[script.type] if script else COMMAND_FILE}"
        kind = script.type if script else "shell"
        language = self._entity(f"#language/{kind}", "ComputerLanguage", name=_LANGUAGES[kind])
        fields = _described(path, written[path]) | {
            "@type": ["File", "SoftwareSourceCode"],
            "version": written[path].sha256[:12],
            "programmingLanguage": {"@id": language.id},
        }
        if script:
            fields |= {"name": script.name, "description": script.description or script.name}
        self._files[path].properties().update(fields)
        return self._files[path]

    def _image(self, step: Step) -> Any:
        name, digest = step.image.rpartition("://")[2], step.environment.rpartition(":")[2]
        if step.runtime != "docker":
            # Its fingerprint is of the file's header and size, so it is not a `sha256`.
            fields = {
                "additionalType": {"@id": f"{_TERMS}SIFImage"},
                "identifier": step.environment,
            }
            return self._entity(f"#image/{digest}", "ContainerImage", name=name, **fields)
        first, slash, rest = name.partition("@")[0].partition("/")
        is_host = slash and ("." in first or ":" in first or first == "localhost")
        name, _, tag = (rest if is_host else first + slash + rest).partition(":")
        return self._entity(
            f"#image/{digest}",
            "ContainerImage",
            additionalType={"@id": f"{_TERMS}DockerImage"},
            registry=first if is_host else "docker.io",
            name=name,
            tag=tag,
            sha256=digest,
        )

    def _entity(self, identifier: str, kind: str, /, **fields: Any) -> Any:
        from rocrate.model import ContextEntity

        entity = self.crate.add(ContextEntity(self.crate, identifier, {"@type": kind}))
        for key, value in fields.items():
            if key == "value" or value:
                entity[key] = value
        return entity


def _described(path: str, entry: Entry) -> dict[str, Any]:
    media_type, packing = mimetypes.guess_type(path)
    known = {"encodingFormat": media_type} if media_type and not packing else {}
    return {
        "name": path.rpartition("/")[2],
        "contentSize": str(entry.size),
        "sha256": entry.sha256,
        **known,
    }
