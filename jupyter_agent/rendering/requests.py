"""What a person is asked to approve or to answer."""

from jupyter_agent.guard.prompting import describe
from jupyter_agent.guard.redaction import redacting
from jupyter_agent.guard.requests import Request
from jupyter_agent.rendering.block import Block, render
from jupyter_agent.rendering.code import highlighted
from jupyter_agent.wording import visible


# The gate has already redacted the request, in a way that cannot hide code from the approver.
@redacting(str)
def request_block(request: Request) -> Block:
    previews = [
        (visible(preview.title), highlighted(preview.text, preview.language))
        for preview in request.previews
    ]
    remarks = [request.isolation, request.reason and f"Asking because {request.reason}."]
    return render(
        "request",
        describe(request),
        request=request,
        previews=previews,
        remarks=list(filter(None, remarks)),
    )
