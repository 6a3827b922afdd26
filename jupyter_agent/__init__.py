"""Ask in a notebook; get an analysis that you can check and run again."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jupyter_agent.api import Project
    from jupyter_agent.errors import UserError
    from jupyter_agent.tables import read_table
    from jupyter_agent.tools.definition import tool

__all__ = ["Project", "UserError", "read_table", "tool"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `%load_ext jupyter_agent` costs nothing.
    modules = {
        "Project": "api",
        "UserError": "errors",
        "read_table": "tables",
        "tool": "tools.definition",
    }
    if name not in modules:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{modules[name]}"), name)


def load_ipython_extension(shell: Any) -> None:
    import_module(f"{__name__}.notebook").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    import_module(f"{__name__}.notebook").unload(shell)


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    return [{"module": __name__, "app": import_module(f"{__name__}.server.app").AgentApp}]
