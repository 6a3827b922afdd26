"""The one checkpoint for everything that goes to a model."""

from collections.abc import Collection, Mapping
from typing import Any

from jupyter_agent.errors import WITHHELD, Quoting
from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.settings import Settings

# These fields of built-in results hold names, types, counts and statuses, and never a cell's value.
# Any field that is neither here nor in its tool's `structural` is withheld, so a new field is
# private by default.
_STRUCTURAL_WORDS = """
    accepted broken_at cache_reason cached cause changed checked columns container_templates counts
    created creation_source description display_name duration_seconds error exception_type exit_code
    failed files finished format hint id input_validation_errors is_default isolated items kind
    message mode name next_page node_type node_type_description ok output_truncated
    output_validation_errors outputs page path pull_policy ran reason recent_runs role row_count
    running runtime script_type scripts shape sheets size skipped stale stale_reason started status
    submitted success supervised_by timed_out total truncated type types
"""
_STRUCTURAL = frozenset(_STRUCTURAL_WORDS.split())
_STRUCTURAL_ENDINGS = ("_id", "_key", "_name", "_path", "_dir")


class Checkpoint:
    """Removes credentials, and under `share = "schema"` all that could hold data."""

    def __init__(self, settings: Settings, notebook: Mapping[str, Any] | None = None) -> None:
        self._redactor = Redactor(settings, notebook)
        self.shares_data = settings.share == "sample"

    def text(self, text: str | Quoting) -> str:
        """Redact text that is meant for the model, such as a prompt, a skill or a memory."""
        if isinstance(text, Quoting):
            text = text.text if self.shares_data else text.discreet
        return self._redactor.text(text)

    def data(self, text: str, instead: str = WITHHELD) -> str:
        """Redact text that may hold data, or return `instead` if data is not shared.

        Examples are a variable's value, a cell's source and an exception's message.
        """
        return self.text(text if self.shares_data else instead)

    def result(
        self, result: Mapping[str, Any], structural: Collection[str] = (), builtin: bool = True
    ) -> dict[str, Any]:
        """Filter a tool's result. Fields named in `structural` pass whole, at any depth."""

        def passes(key: str) -> bool:
            if not builtin:  # In a user's tool, even `name` may hold data.
                return key in ("error", "hint")
            return key in _STRUCTURAL or key.endswith(_STRUCTURAL_ENDINGS)

        def sift(value: Any, whole: bool) -> Any:
            if isinstance(value, Quoting):
                return self.text(value)
            if isinstance(value, list):
                return [sift(item, whole) for item in value]
            if not isinstance(value, Mapping):
                return value
            return {key: field(key, item, whole) for key, item in value.items()}

        def field(key: str, value: Any, whole: bool) -> Any:
            if whole or key in structural:
                return sift(value, True)
            if builtin and key == "values" and isinstance(value, Mapping):
                return dict.fromkeys(value, WITHHELD)  # An answer's template needs the names.
            if passes(key) or _only_quotes(value):
                return sift(value, False)
            return WITHHELD

        safe: dict[str, Any] = self._redactor.value(
            result if self.shares_data else sift(result, False)
        )
        return safe


def _only_quotes(value: Any) -> bool:
    """Return whether a value has its own wording without data."""
    items = value if isinstance(value, list) else [value]
    return all(item is None or isinstance(item, Quoting) for item in items)
