"""Asking a person through `input()`: in a terminal, and in a notebook that has no lab extension."""

import contextlib
import sys
from collections.abc import Callable

from jupyter_agent.errors import UserError
from jupyter_agent.guard.requests import Answer, Request, Requests
from jupyter_agent.wording import visible


def describe(request: Request) -> str:
    """Format a request as plain text."""
    lines = [request.summary]
    lines += (f"  {number}. {option}" for number, option in enumerate(request.options, 1))
    for preview in request.previews:
        lines += ["", f"--- {preview.title}", preview.text.rstrip("\n")]
    if request.kind == "approval":
        lines += ["", request.isolation] if request.isolation else [""]
        lines.append(f"Asking because {request.reason}.")
    return visible("\n".join(lines))


def _show_on_stderr(request: Request) -> None:
    print(f"\n{describe(request)}", file=sys.stderr, flush=True)


def _read_after_stderr(prompt: str) -> str:
    # Standard output may be a pipe that carries the result.
    print(prompt, end="", file=sys.stderr, flush=True)
    return input()


class InputPerson:
    def __init__(
        self,
        show: Callable[[Request], None] = _show_on_stderr,
        read: Callable[[str], str] = _read_after_stderr,
    ) -> None:
        self._show = show
        self._read = read

    def ask(self, request: Request, requests: Requests) -> None:
        self._show(request)
        try:
            answer = self._reply(request) if request.kind == "question" else self._verdict(request)
        except EOFError:
            answer = Answer(choice="deny")
        # `input()` has no time-out, so the request may have expired or been answered elsewhere.
        with contextlib.suppress(UserError):
            requests.answer(request.id, answer)

    def _verdict(self, request: Request) -> Answer:
        allow = f"[a]llow {', '.join(request.operations)} for this conversation, "
        prompt = f"Approve? [y]es, {allow if request.grantable else ''}[n]o, or a reason to deny: "
        while not (typed := self._read(prompt).strip()):
            pass
        if typed.lower() in ("y", "yes", "approve", "ok"):
            return Answer(choice="approve")
        if typed.lower() in ("a", "allow", "always"):
            return Answer(choice="allow")
        first, _, rest = typed.partition(" ")
        is_no = first.lower().rstrip(",:.") in ("n", "d", "deny") or typed.lower() == "no"
        return Answer(choice="deny", text=rest.strip() if is_no else typed)

    def _reply(self, request: Request) -> Answer:
        numbers = "numbers, with commas," if request.multiple else "a number,"
        prompt = f"Type {numbers} or your own answer: " if request.options else "Your answer: "
        typed = self._read(prompt).strip()
        by_number = {str(number): option for number, option in enumerate(request.options, 1)}
        picks = typed.replace(",", " ").split()
        if picks and set(picks) <= set(by_number) and (request.multiple or len(picks) == 1):
            return Answer(choice="reply", selected=[by_number[pick] for pick in picks])
        return Answer(choice="reply", text=typed) if typed else Answer(choice="deny")


def person_at_terminal() -> InputPerson | None:
    return InputPerson() if sys.stdin is not None and sys.stdin.isatty() else None
