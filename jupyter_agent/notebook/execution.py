"""Running the model's code in the notebook's namespace, and collecting what it shows."""

import ast
import base64
import io
import linecache
import secrets
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from IPython.display import display
from IPython.utils.capture import capture_output

from jupyter_agent.errors import Quoting
from jupyter_agent.tools.calls import Result

MAX_FIGURES = 6
# This is far more than a result keeps, so that credentials are removed before the final cut.
KEPT_CHARACTERS = 50_000


class _Tail(io.TextIOBase):
    """A stream that keeps only its end, so that endless printing costs no memory."""

    encoding = "utf-8"
    _text = ""

    def write(self, text: str) -> int:
        self._text += text
        if len(self._text) > 2 * KEPT_CHARACTERS:
            self._text = self._text[-KEPT_CHARACTERS:]
        return len(text)

    def __str__(self) -> str:
        return self._text


def execute(shell: Any, code: str) -> Result:
    printed: Any = _Tail()
    result: Result = {"success": True}
    already_open = _open_figures()
    with (
        capture_output(stdout=False, stderr=False) as captured,
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        try:
            _run(code, shell.user_global_ns, shell.user_ns)
            images = _render_figures(_open_figures() - already_open)
        except (Exception, SystemExit) as error:
            kind, images = type(error).__name__, []
            printed.write(_format_traceback(error))
            message = Quoting(f"{kind}: {error}"[:1000], f"The code raised {kind}.")
            result = {"success": False, "error": message, "exception_type": kind}
        finally:
            for number in _open_figures() - already_open:
                sys.modules["matplotlib.pyplot"].close(number)
    displayed = []
    for bundle in (output.data for output in captured.outputs):
        if media_type := next((k for k in ("image/png", "image/jpeg") if k in bundle), None):
            displayed.append(_image(media_type, bundle[media_type]))
        elif "text/plain" in bundle:
            printed.write(f"{bundle['text/plain']}\n")
    result["output"] = str(printed)
    if figures := (displayed + images)[:MAX_FIGURES]:
        result["images"] = figures
    return result


def _run(code: str, global_names: dict[str, Any], local_names: dict[str, Any]) -> None:
    """Run code as a cell does, displaying the value of a final expression."""
    name = f"<run_python {secrets.token_hex(3)}>"
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    tree = ast.parse(code, name)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, name, "exec"), global_names, local_names)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), name, "eval"), global_names, local_names)
        # An open figure is collected afterwards, and would come twice.
        if value is not None and getattr(type(value), "__module__", "") != "matplotlib.figure":
            display(value)


def _format_traceback(error: BaseException) -> str:
    trace = traceback.TracebackException.from_exception(error)
    while trace.stack and not trace.stack[0].filename.startswith("<run_python"):
        del trace.stack[0]
    return "".join(trace.format())


def _open_figures() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()


def _render_figures(numbers: set[int]) -> list[Result]:
    images = []
    for number in sorted(numbers)[:MAX_FIGURES]:
        figure = sys.modules["matplotlib.pyplot"].figure(number)
        dots = min(100, 1500 / max(figure.get_size_inches()))
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=dots, bbox_inches="tight")
        images.append(_image("image/png", buffer.getvalue()))
    return images


def _image(media_type: str, data: str | bytes) -> Result:
    text = base64.b64encode(data).decode() if isinstance(data, bytes) else "".join(data.split())
    return {"media_type": media_type, "data": text}
