"""Approvals and questions that wait for a person."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import in_words
from jupyter_agent.guard.requests import Answer, Request, Requests
from jupyter_agent.project.storage import explain
from jupyter_agent.server.handler import Handler, Json, NotFound, route
from jupyter_agent.wording import visible

SHOWN = {
    "id",
    "kind",
    "expires",
    "summary",
    "origin",
    "tool",
    "operations",
    "reason",
    "previews",
    "template",
    "isolation",
    "grantable",
    "runnable",
    "options",
    "multiple",
}


class _RequestHandler(Handler):
    def pending(self) -> Iterator[tuple[Requests, Request]]:
        for project in self.projects():
            store = Requests(project)
            try:
                requests = store.pending()
            except UserError:  # One project's damaged database must not hide another's requests.
                continue
            yield from ((store, request) for request in requests)

    def find(self, request_id: str) -> tuple[Requests, Request]:
        self.must_act()
        for store, request in self.pending():
            if request.id == request_id:
                return store, request
        raise NotFound("That request was already answered, has expired, or is not yours.")


class ListRequests(_RequestHandler):
    @route
    def get(self) -> Json:
        return {
            "requests": [
                _made_visible(request.model_dump(include=SHOWN))
                | {"acknowledged": store.state(request.id) == "shown"}
                | {"allows": in_words(request.operations)}
                for store, request in self.pending()
            ]
        }


class Acknowledge(_RequestHandler):
    @route
    def post(self, request_id: str) -> None:
        store, _ = self.find(request_id)
        store.acknowledge(request_id)


class AnswerRequest(_RequestHandler):
    @route
    def post(self, request_id: str) -> None:
        store, request = self.find(request_id)
        body = self.body()
        if extra := body.keys() - {"choice", "text", "selected"}:
            raise UserError(f"An answer has `choice`, `text` and `selected`, not `{min(extra)}`.")
        try:
            answer = Answer.model_validate(body | {"by": self.user})
        except ValidationError as error:
            raise UserError(f"That is not an answer: {explain(error)}.") from error
        selected = _chosen(request, answer.selected) if answer.choice == "reply" else []
        if answer.choice == "reply" and not (selected or answer.text.strip()):
            raise UserError(
                "Choose an option, or type an answer." if request.options else "Type an answer."
            )
        store.answer(request_id, answer.model_copy(update={"selected": selected}))


def _chosen(request: Request, selected: list[str]) -> list[str]:
    options = {visible(option): option for option in request.options}
    if unknown := set(selected) - options.keys():
        raise UserError(f"`{min(unknown)}` is not one of the options.")
    if len(set(selected)) > 1 and not request.multiple:
        raise UserError("Choose one option only.")
    return [option for shown, option in options.items() if shown in selected]


def _made_visible(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _made_visible(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_made_visible(item) for item in value]
    return visible(value) if isinstance(value, str) else value
