"""Calling a tool."""

from jupyter_agent.errors import UserError
from jupyter_agent.server.handler import Handler, NotFound, route
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.registry import find_tool


class CallTool(Handler):
    @route
    def post(self, name: str) -> Outcome:
        ctx = self.context()
        try:
            find_tool(ctx, name)
        except UserError as error:
            raise NotFound(error.message, hint=error.hint) from error
        return call_tool(ctx, name, self.body())
