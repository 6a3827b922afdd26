"""The card that asks for an approval or an answer inside a running cell.

A busy kernel cannot hear its widgets. So the lab extension sends a click to the server, the server
records it with the request, and the kernel looks there.
"""

import time
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from jupyter_agent.guard.requests import Request, Requests, State
from jupyter_agent.notebook.widgets import parts
from jupyter_agent.notebook.widgets.frontend import Live, has_extension, notify
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import quiet_block
from jupyter_agent.rendering.requests import request_block
from jupyter_agent.runs.supervision import announce
from jupyter_agent.wording import visible

HANDSHAKE_SECONDS = 3
POLL_SECONDS = 0.05
ELSEWHERE = "If this is still waiting, answer it in the Agent panel, which also has the result."


def wait_for_click(
    project: ProjectFolder, request: Request, requests: Requests, show: Callable[[Live], None]
) -> bool:
    """Show the card, and wait until it is answered or expires. False if no page can show it."""
    if not announce(project):
        return False
    if has_extension():
        # Even if that page is gone: `input()` would go with it, and the panel of the next answers.
        requests.acknowledge(request.id)
    notify("request", request_id=request.id)
    if not _leaves(requests, request, "open", time.time() + HANDSHAKE_SECONDS):
        return False
    card = _question(request) if request.kind == "question" else _approval(request)
    try:
        static = Block.join([quiet_block(ELSEWHERE), request_block(request)])
        show(Live(card, static, {"request_id": request.id}, extension=True))
        _leaves(requests, request, "shown", request.expires)
    finally:
        parts.close(card)
    return True


def _leaves(requests: Requests, request: Request, state: State, deadline: float) -> bool:
    while requests.state(request.id) == state:
        if time.time() >= deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _approval(request: Request) -> Any:
    buttons = [parts.server_button("Approve", "approve", "Do this, once", primary=True)]
    if request.grantable:
        tooltip = f"Also allow {', '.join(request.operations)} from now on, without asking"
        buttons.append(parts.server_button("Allow for this conversation", "allow", tooltip))
    deny = [_words("Reason to deny (optional)", "deny"), parts.server_button("Deny", "deny")]
    answers = parts.row([*buttons, parts.row(deny, "together")], "answers")
    return parts.frame([parts.html(request_block(request).html), answers, parts.said()], "card")


def _question(request: Request) -> Any:
    # Plain inputs, since a widget would queue messages for a kernel that is not listening.
    option = Markup(
        '<label class="ja-w-option"><input type="{0}" name="{1}" value="{2}" data-on-enter="reply">'
        "{2}</label>"
    )
    kind = "checkbox" if request.multiple else "radio"
    options = "".join(option.format(kind, request.id, visible(each)) for each in request.options)
    body = request_block(request.model_copy(update={"options": []})).html
    answers = [
        _words("Or your own answer" if request.options else "Your answer", "reply"),
        parts.server_button("Answer", "reply", primary=True),
        parts.server_button("Skip", "deny", "Let the agent go on without an answer"),
    ]
    return parts.frame(
        [parts.html(body + options), parts.row(answers, "answers"), parts.said()], "card"
    )


def _words(prompt: str, on_enter: str) -> Any:
    field = Markup(
        '<input class="ja-w-words" type="text" placeholder="{0}" aria-label="{0}"'
        ' data-on-enter="{1}">'
    )
    return parts.html(field.format(prompt, on_enter), "wide")
