"""The fields of a form: one for each input of a schema."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup

from jupyter_agent.databases.queries import is_query
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.widgets import parts
from jupyter_agent.notebook.widgets.choices import Choices
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.references import parse_reference
from jupyter_agent.tables import TableError
from jupyter_agent.wording import as_text

# A longer list is searched by typing.
LONGEST_MENU = 100
MOST_FILES = 5000


class Field:
    """A label, the controls of one input, and a place for what is wrong with its value."""

    def __init__(
        self, declared: Input, start: Any, choices: Choices, changed: Callable[[], object]
    ) -> None:
        self.declared = declared
        self._changed = changed
        self._controls = widgets.VBox()
        self._message = parts.html("", "problem")
        self._main = self._control(start, choices)
        self._main.tooltip = declared.label or declared.name
        self._main.observe(lambda _: self._edited(), "value")
        self._above = [self._main, *self._path_box(choices)]
        self._below = [parts.html(_hint(declared)), self._message]
        self._controls.children = [*self._above, *self._below]
        optional = "" if declared.required or declared.default is not None else "optional"
        label = Markup("{} <small>{}</small>").format(declared.label or declared.name, optional)
        self.box = parts.row([parts.html(label, "label"), self._controls], "field")

    def value(self) -> Any:
        """Return the field's value, or None if it is blank."""
        value, declared = self._main.value, self.declared
        if isinstance(value, tuple):
            return list(value) or None
        if not isinstance(self._main, widgets.Text | widgets.Textarea):
            return value
        if not value.strip():
            return None
        if declared.multiple and not value.startswith("@var:"):
            return [declared.from_text(line) for line in value.splitlines() if line.strip()]
        return declared.from_text(value)

    def problem(self) -> str:
        """Return any problem with the value that a run's own checks would not find."""
        return ""

    def show_problem(self, problem: str) -> None:
        self._message.value = problem and Markup('<span role="alert">{}</span>').format(problem)
        _mark(self._main, wrong=bool(problem))

    def _edited(self) -> None:
        self._changed()

    def _path_box(self, choices: Choices) -> list[Any]:
        """For a menu of files, return a box in which to type a path that the menu lacks."""
        menu = self._main
        if not self.declared.takes_files or isinstance(menu, widgets.Text | widgets.Textarea):
            return []
        box = widgets.Text(placeholder="Or type a path", continuous_update=False)
        box.tooltip = f"A path for {menu.tooltip}"

        def choose(_: Any) -> None:
            if path := _file_of(box.value.strip()):
                choices.admit(path)
                chosen = (*menu.value, path) if self.declared.multiple else path
                menu.options = list(dict([*menu.options, (path, path)]).items())
                menu.value, box.value = chosen, ""

        box.observe(choose, "value")
        return [box]

    def _control(self, start: Any, choices: Choices) -> Any:
        declared = self.declared
        given = [] if start is None else declared.items(start)
        if declared.takes_files and not any(map(is_query, given)):
            offered = choices.tables if declared.type == "table" else choices.files
            return _picker(offered[:MOST_FILES], map(_file_of, given), declared.multiple)
        if not any(map(declared.problem, given)):
            if declared.type == "select":
                return _picker(declared.options, given, declared.multiple)
            if declared.type == "boolean" and not declared.multiple:
                if given:
                    return widgets.Checkbox(value=start, indent=False)
                return _picker([True, False], [], multiple=False)
        text = "\n".join(map(as_text, given))
        if declared.multiple or declared.type in ("text", "table") or "\n" in text:
            return widgets.Textarea(text, rows=3)
        return widgets.Text(text)


class TableField(Field):
    """A table, with pickers for its sheet and for the columns that the schema asks for."""

    def __init__(
        self, declared: Input, start: Any, choices: Choices, changed: Callable[[], object]
    ) -> None:
        super().__init__(declared, start, choices, changed)
        first = next(iter(declared.items(start)), None)
        self._given = dict(first) if isinstance(first, Mapping) else {}
        self._choices = choices
        self._source = self._first_source()
        self._main_sheet = ""
        self._pickers: dict[str, Any] = {}
        options_text = ", ".join(
            f"{k}={as_text(v)}" for k, v in (self._given.get("options") or {}).items()
        )
        self._options = widgets.Checkbox(
            bool(options_text), description=f"Read with {options_text}", indent=False
        )
        self._options.observe(lambda _: self._edited(), "value")
        self._unreadable = ""
        self._read()

    def value(self) -> Any:
        if (source := super().value()) is None:
            return None
        details = self._picked() | {"options": self._reader_options()}
        if "sheet" not in self._given and details.get("sheet") == self._main_sheet:
            # The reader picks this sheet anyway, so naming it would change the inputs.
            del details["sheet"]
        details = {key: each for key, each in details.items() if each}
        tables = [
            {"file": each} | details if details else each for each in self.declared.items(source)
        ]
        return tables if self.declared.multiple else tables[0]

    def problem(self) -> str:
        picked = self._picked()
        missing = [
            each.label or each.name
            for each in self.declared.columns
            if each.required and each.name in picked and not picked[each.name]
        ]
        return self._unreadable or (f"Choose a column for {', '.join(missing)}." if missing else "")

    def show_problem(self, problem: str) -> None:
        super().show_problem(problem)
        required = {each.name for each in self.declared.columns if each.required}
        for key, picker in self._pickers.items():
            blank = bool(problem) and key in required and not picker.value
            _mark(picker, wrong=blank)
            if blank:
                _mark(self._main, wrong=False)

    def _picked(self) -> dict[str, Any]:
        values = {key: picker.value for key, picker in self._pickers.items()}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}

    def _first_source(self) -> Any:
        return next(iter(self.declared.items(super().value())), None)

    def _reader_options(self) -> Any:
        return self._given.get("options") if self._options.value else None

    def _edited(self) -> None:
        picked = {key: each for key, each in self._picked().items() if each}
        if "sheet" not in self._given and picked.get("sheet") == self._main_sheet:
            del picked["sheet"]
        self._given |= picked
        if (source := self._first_source()) != self._source:
            # The sheet and options of the old file do not apply to the new one.
            self._source = source
            self._given = {k: v for k, v in self._given.items() if k not in ("sheet", "options")}
        self._read()
        self._changed()

    def _read(self) -> None:
        """Make the pickers for the table that is chosen, keeping the choices that still fit."""
        sheets: dict[str, list[str]] = {}
        self._unreadable = ""
        try:
            if isinstance(self._source, str):
                sheets, self._main_sheet = self._choices.sheets(
                    self._source, self._reader_options()
                )
        except TableError as error:
            self._unreadable = str(error)
        except UserError:  # The run's own checks report this.
            pass

        old, self._pickers = self._pickers, {}
        sheet = self._given.get("sheet")
        if isinstance(sheet, int) and sheet < len(sheets):
            sheet = list(sheets)[sheet]
        sheet = next((each for each in (sheet, self._main_sheet, *sheets) if each in sheets), "")
        if len(sheets) > 1:
            menu = old.pop("sheet", None)
            if menu is None or (list(menu.options), menu.value) != (list(sheets), sheet):
                menu = widgets.Dropdown(options=list(sheets), value=sheet, description="sheet")
                menu.observe(lambda _: self._edited(), "value")
            self._pickers["sheet"] = menu
        for column in self.declared.columns if sheets else ():
            wanted = self._given.get(column.name, column.name)
            names = wanted if isinstance(wanted, list) else [wanted]
            kept = [name for name in names if name in sheets[sheet]]
            picker = _picker(sheets[sheet], kept, column.multiple, typed=False)
            picker.description = column.label or column.name
            picker.tooltip = column.description or picker.description
            picker.observe(lambda _: self._changed(), "value")
            self._pickers[column.name] = picker
        options = [self._options] if self._given.get("options") else []
        self._controls.children = [*self._above, *options, *self._pickers.values(), *self._below]
        for picker in old.values():
            parts.close(picker)


def _mark(control: Any, *, wrong: bool) -> None:
    (control.add_class if wrong else control.remove_class)("ja-w-wrong")


def _picker(
    offered: Iterable[Any], chosen: Iterable[Any], multiple: bool, typed: bool = True
) -> Any:
    chosen, offered = list(chosen), list(offered)
    options = [*(each for each in chosen if each not in offered), *offered]
    labelled = [(as_text(each), each) for each in options]
    if multiple:
        return widgets.SelectMultiple(options=labelled, value=chosen, rows=min(6, len(options) + 1))
    if typed and len(options) > LONGEST_MENU:
        return widgets.Combobox(
            value=as_text(chosen[0]) if chosen else "",
            options=[label for label, _ in labelled],
            placeholder="Type to search",
            continuous_update=False,
        )
    menu = widgets.Dropdown(options=[("Choose…", None), *labelled])
    menu.index = 1 + options.index(chosen[0]) if chosen else 0
    return menu


def field_for(
    declared: Input, start: Any, choices: Choices, changed: Callable[[], object]
) -> Field:
    """Return the field for an input. A query is shown as JSON, since no menu can hold one."""
    has_pickers = declared.type == "table" and not any(map(is_query, declared.items(start)))
    return (TableField if has_pickers else Field)(declared, start, choices, changed)


def _file_of(value: Any) -> str:
    source = value.get("file", value.get("id", "")) if isinstance(value, Mapping) else value
    reference = parse_reference(source)
    plain = reference and reference.kind == "file" and not reference.variable
    return reference.id if reference and plain else str(source)


def _hint(declared: Input) -> str:
    low, high = declared.min, declared.max
    notes = [
        declared.description.rstrip("."),
        low is not None and high is not None and f"{low:.15g} to {high:.15g}",
        low is not None and high is None and f"at least {low:.15g}",
        low is None and high is not None and f"at most {high:.15g}",
        declared.multiple and not (declared.takes_files or declared.options) and "one on each line",
    ]
    text = " · ".join(str(note) for note in notes if note)
    return text and Markup("<small>{}</small>").format(text)
