"""`%agent`: one turn."""

import os
from argparse import Namespace

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.agent.turn import Turn
from jupyter_agent.batch.summary import IN_BATCH
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.person import NotebookPerson
from jupyter_agent.notebook.views.turns import Replies, show_turn
from jupyter_agent.notebook.widgets.frontend import cell_id, notify, wants_fresh
from jupyter_agent.rendering.parts import code_block, quiet_block
from jupyter_agent.wording import counted


def ask(cell: Cell, options: Namespace, prompt: str) -> None:
    if options.new and options.resume:
        raise UserError("Use --new or --resume, not both.")
    if not prompt and not (options.resume or (options.new and not options.into)):
        raise UserError(
            "%agent needs a prompt.", hint="For example: %agent what is in @file:data.csv?"
        )
    if options.new:
        cell.conversation = Conversation(cell.project)
    if options.resume:
        _resume(cell, "" if options.resume is True else options.resume)
    if prompt:
        # An --accept that was left in the cell would turn off the checks of every batch.
        accept = os.environ[IN_BATCH] == "accept" if IN_BATCH in os.environ else options.accept
        turn = _take_turn(cell, prompt, options.fresh or wants_fresh(cell.shell), accept)
    elif cell.conversation.last:
        turn = cell.conversation.last
        show_turn(cell, turn)
    else:
        cell.output.add(quiet_block("Started a new conversation."))
        return
    cell.result = turn
    if options.into:
        cell.shell.user_ns[options.into] = turn


def _resume(cell: Cell, turn_id: str) -> None:
    here = cell.project.notebook
    cell_ids = [each.id for each in cell.namespace.screen().cells]
    cell.conversation = Conversation.resume(cell.project, turn_id, cell_ids)
    last = cell.conversation.last
    other = last and last.trace.notebook not in ("", here) and f", from {last.trace.notebook}"
    turns = counted(len(cell.conversation.turns), "turn")
    cell.output.add(quiet_block(f"Resumed a conversation of {turns}{other or ''}."))


def _take_turn(cell: Cell, prompt: str, fresh: bool, accept: bool) -> Turn:
    namespace, replies = cell.namespace, Replies(cell)
    namespace.to_run, namespace.proposed = set(), {}
    try:
        turn = cell.conversation.ask(
            prompt,
            listener=replies,
            observer=replies.steps,
            person=NotebookPerson(cell, prompt) if cell.attended else None,
            notebook=namespace,
            fresh=fresh,
            accept=accept,
            cell=namespace.next_place(),
        )
    finally:
        for name, code in namespace.proposed.items():
            cell.output.add(code_block(f"New code, to copy into {name}", code, "python"))
    if namespace.to_run:
        notify("run", asker=cell_id(), cells=sorted(namespace.to_run))
    return turn
