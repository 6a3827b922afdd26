"""Where settings come from, which layer wins, and what each layer may not do."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from jupyter_agent.errors import Denied, UserError, suggest
from jupyter_agent.project.settings import (
    SETTINGS_FILE,
    Checks,
    Connection,
    Mode,
    Prices,
    Role,
    Settings,
    Share,
)
from jupyter_agent.project.storage import check_version, explain
from jupyter_agent.project.templates import (
    Section,
    Slurm,
    Spec,
    Template,
    builtin_specs,
    builtin_templates,
)

PREFIX = "JUPYTER_AGENT_"
TABLES = ("tools", "data_roots", "connections", "specs", "templates")
_PRIVATE = ("provider", "base_url", "prices", "data_roots", "connections")
Layer = dict[str, Any]
_SECTIONS: dict[tuple[str, ...], type[Section]] = {
    ("connections",): Connection,
    ("prices",): Prices,
    ("specs",): Spec,
    ("specs", "slurm"): Slurm,
    ("templates",): Template,
}


def load_settings(root: Path, home: Path) -> tuple[Settings, list[str]]:
    """Load settings from files and the environment, with a warning for each ignored value."""
    settings = Settings(specs=builtin_specs(), templates=builtin_templates())
    settings = apply(settings, _read(home / SETTINGS_FILE))
    warnings: list[str] = []
    if root != home:
        project = _read(root / SETTINGS_FILE)
        _refuse_private_keys(project, settings, root / SETTINGS_FILE, home / SETTINGS_FILE)
        settings = apply(settings, _only_tighter(project, settings, warnings))
    settings = apply(settings, _from_variables())
    for name, template in settings.templates.items():
        if template.spec not in settings.specs:
            raise UserError(
                f"The template `{name}` names the spec `{template.spec}`, which is not defined.",
                hint=suggest(template.spec, settings.specs),
            )
    return settings, warnings


def apply(settings: Settings, layer: Layer) -> Settings:
    merged = dict(layer)
    for key in TABLES:
        merged[key] = getattr(settings, key) | layer.get(key, {})
    if any(template.default for template in layer.get("templates", {}).values()):
        for name, template in settings.templates.items():
            if name not in layer["templates"]:
                merged["templates"][name] = template.model_copy(update={"default": False})
    return settings.model_copy(update=merged)


def apply_configured(settings: Settings, layer: Layer) -> Settings:
    """Apply a notebook's changes. The files may have lowered its role since it made them."""
    role = max(settings.role, layer.get("role", "admin"), key=get_args(Role).index)
    return apply(settings, layer | {"role": role})


def conversation_layer(values: Mapping[str, Any], current: Settings) -> Layer:
    """Check what a notebook asks to change."""
    if tables := [key for key in values if key.split(".")[0] in TABLES]:
        raise UserError(f"`{tables[0]}` can only be set in {SETTINGS_FILE}.")
    layer = _checked(values, "The new settings")
    if _looser(Role, layer.get("role", current.role), current.role):
        raise Denied(f"A notebook can lower its role, which is `{current.role}`, but not raise it.")
    if layer.get("mode", current.mode) != current.mode and current.role != "admin":
        raise Denied(f"Changing the mode needs the admin role, and yours is `{current.role}`.")
    return layer


def _read(path: Path) -> Layer:
    try:
        if path.exists() and not path.is_file():  # a link to a device would be read for ever
            raise UserError(f"{path} is not an ordinary file.")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    check_version(data.get("format_version"), Settings().format_version, str(path))
    layer = _checked(data, str(path))
    defaults = [name for name, each in layer.get("templates", {}).items() if each.default]
    if len(defaults) > 1:
        raise UserError(f"{path} has more than one default template: {', '.join(defaults)}.")
    return layer


def _from_variables() -> Layer:
    layer: Layer = {}
    for name, text in os.environ.items():
        key = name.removeprefix(PREFIX).lower()
        # Other variables share the prefix, so only a near miss is taken for a mistake.
        if not name.startswith(PREFIX) or not difflib.get_close_matches(
            key, Settings.model_fields, cutoff=0.85
        ):
            continue
        if key in TABLES:
            try:
                layer |= _checked(tomllib.loads(f"{key} = {text}"), name)
            except tomllib.TOMLDecodeError as error:
                raise UserError(f'{name} must be a TOML table, as in {{a = "b"}}.') from error
        elif text or key == "allow":
            layer |= _checked({key: text}, name)
    return layer


def _checked(data: Mapping[str, Any], where: str) -> Layer:
    try:
        settings = Settings.model_validate(data)
    except ValidationError as error:
        for problem in error.errors():
            if problem["type"] == "extra_forbidden":
                place = [str(part) for part in problem["loc"]]
                section = _SECTIONS.get((*place[:-1][:1], *place[2:-1]), Settings)
                raise UserError(
                    f"{where}: `{'.'.join(place)}` is not a setting.",
                    hint=suggest(place[-1], section.model_fields),
                ) from error
        raise UserError(f"{where}: {explain(error)}.") from error
    return {key: getattr(settings, key) for key in data}


def _refuse_private_keys(layer: Layer, earlier: Settings, path: Path, own: Path) -> None:
    """A project's file comes with a clone, so it must not reach the user's data or keys.

    These are errors: going on without `base_url` would send data elsewhere than was meant.
    """
    private: list[str] = [key for key in _PRIVATE if key in layer]
    for table, keys in (("templates", ("mounts", "setup")), ("specs", ("pass_variables",))):
        for name, section in layer.get(table, {}).items():
            private += [f"{table}.{name}.{key}" for key in keys if getattr(section, key)]
            if name in getattr(earlier, table):
                raise UserError(
                    f"{path} cannot redefine `{table}.{name}`, which is built in or your own.",
                    hint="Give the project's another name.",
                )
    if private:
        raise UserError(
            f"{path} cannot set `{private[0]}`, because a project's settings come with a clone.",
            hint=f"Move it to {own}.",
        )


def _only_tighter(layer: Layer, earlier: Settings, warnings: list[str]) -> Layer:
    layer = dict(layer)
    ignored = [
        key
        for key, scale in (("mode", Mode), ("role", Role), ("share", Share), ("checks", Checks))
        if key in layer and _looser(scale, layer[key], getattr(earlier, key))
    ]
    limits = ("approval_timeout", "max_cost", "max_steps")
    ignored += [key for key in limits if layer.get(key, 0) > getattr(earlier, key)]
    for key in ignored:
        del layer[key]
    if "allow" in layer:
        if set(layer["allow"]) - set(earlier.allow):
            ignored.append("allow")
        layer["allow"] = [grant for grant in layer["allow"] if grant in earlier.allow]
    tools = layer["tools"] = dict(layer.get("tools", {}))
    for name, override in list(tools.items()):
        before = earlier.tools.get(name)
        if override != before and (override == "allow" or before == "deny"):
            ignored.append(f"tools.{name}")
            del tools[name]
    warnings += [
        f"The project's {SETTINGS_FILE} cannot loosen `{key}`, so that was ignored. "
        f"Set it in your own settings, or in {PREFIX}{key.split('.')[0].upper()}."
        for key in ignored
    ]
    return layer


def _looser(scale: Any, new: str, old: str) -> bool:
    return get_args(scale).index(new) < get_args(scale).index(old)
