"""`%agent`: one turn."""

from argparse import Namespace

from jupyter_agent.agent.conversation import Conversation
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.person import NotebookPerson
from jupyter_agent.notebook.views.steps import Steps
from jupyter_agent.notebook.views.turns import Replies, show_turn
from jupyter_agent.rendering.parts import quiet_block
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
        cell.conversation = Conversation.resume(cell.project)
        turns = counted(len(cell.conversation.turns), "turn")
        cell.output.add(quiet_block(f"Resumed a conversation of {turns}."))
    if prompt:
        replies = Replies(cell)
        turn = cell.conversation.ask(
            prompt,
            listener=replies,
            observer=Steps(cell, between=replies.wait),
            person=NotebookPerson(cell) if cell.attended else None,
            notebook=cell.namespace,
            fresh=options.fresh,
            cell=cell.namespace.next_place(),
        )
    elif cell.conversation.last:
        turn = cell.conversation.last
        show_turn(cell, turn)
    else:
        cell.output.add(quiet_block("Started a new conversation."))
        return
    if options.into:
        cell.shell.user_ns[options.into] = turn
