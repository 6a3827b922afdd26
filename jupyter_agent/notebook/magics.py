"""The magics. Each parses its line and delegates, and imports what it needs when first used."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core.completer import CompletionContext, SimpleMatcherResult, context_matcher
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    no_var_expand,
)

from jupyter_agent.notebook.completion import Completer
from jupyter_agent.notebook.lines import is_our_script_line, parse, parse_prompt
from jupyter_agent.notebook.namespace import Namespace
from jupyter_agent.notebook.transformers import ProtectCells, protect_lines, rescue_running_cell

if TYPE_CHECKING:
    from jupyter_agent.agent.conversation import Conversation
    from jupyter_agent.notebook.cell import Cell


@magics_class
class AgentMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._namespace = Namespace(shell)
        self._completer = Completer(self._namespace)
        self._conversation: Conversation | None = None
        self._warned: set[str] = set()
        self._transformers = [ProtectCells(), protect_lines]
        self._ipythons_script = shell.find_cell_magic("script")

    @no_var_expand
    @line_cell_magic
    def agent(self, line: str, body: str = "") -> None:
        """Ask the agent.

            %agent [--into VAR] [--new | --resume] [--fresh | --accept] [/skill] PROMPT

        `%%agent` takes a prompt of several lines. A prompt arrives as typed. Only references are
        expanded: @file:ID, @file:$name, @var:NAME, @dataset:ID, @script:ID, @analysis_node:ID,
        @container:ID, @workflow:ID and @report:ID. Tab completes them.

        --into VAR  Bind the result, which has .text, .tables, .files, .runs, .warnings and .usage.
        --new       Start a new conversation.
        --resume    Continue this notebook's last conversation, as after a restart.
                    --resume=ID continues an earlier one: the Agent panel writes that line.
        --fresh     Ask the model even if this turn has a recording.
        --accept    Replay, and check later data against today's.
        """
        from jupyter_agent.notebook.asking import ask

        with self._cell() as cell:
            ask(cell, *parse_prompt(line, body))

    @no_var_expand
    @cell_magic
    def script(self, line: str, body: str) -> Any:
        """Save the cell as a script, and run it as a node.

            %%script --name ID [-i NAME=VALUE ...] [-o NAME=FILE ...] [options]

        Python and R code runs as a cell would. Each input is a variable, and what the code shows is
        kept, as is any file that it writes to `output/`. Without --name, this is IPython's own
        %%script.

        --type TYPE     python (the default), r, shell, qmd or jupyter.
        --template ID   Where it runs.
        -i NAME=VALUE   An input: a literal, @file:ID or @var:NAME.
        -o NAME=FILE    An output that it must write to `output/`.
        --with PACKAGE  A Python package that the template lacks, as in scipy or 'scipy>=1.14'.
        --network       Let it reach the network.
        --into VAR      Bind the result, which has .tables, .files, .runs and .warnings.
        --no-run        Only save it.
        --background    Return at once. %agent_show attaches later.
        --force         Run even if the result is cached.
        """
        if not is_our_script_line(line):
            return self._ipythons_script(self.shell.var_expand(line, 2), body)
        from jupyter_agent.notebook.running import run_script

        with self._cell() as cell:
            run_script(cell, parse("script", line), body)
        return None

    @no_var_expand
    @line_magic
    def agent_run(self, line: str) -> None:
        """Run a script, node or workflow, with no model.

            %agent_run REF [NAME=VALUE ...] [--form] [--into VAR] [--background] [--force]

        A value is a literal, @file:ID or @var:NAME. A failed run fails the cell.

        --form        Show a form for the inputs, and run nothing yet.
        --into VAR    Bind the result, which has .tables, .files, .runs and .warnings.
        --background  Return at once. %agent_show attaches later.
        --force       Run even if the result is cached.
        """
        from jupyter_agent.notebook.running import run

        with self._cell() as cell:
            run(cell, parse("agent_run", line))

    @no_var_expand
    @line_magic
    def agent_show(self, line: str) -> None:
        """Show what a reference names; alone, the project's status.

            %agent_show [REF] [options]

        --table NAME      Of a database: one table in full, or words to search for.
        --page N          Of a folder: a later page of its files.

        For a table's file:

        --into VAR        Bind the whole table, as a DataFrame.
        --sheet NAME      Show one sheet.
        --header ROW      The row with the names, rows such as 3,4, or none.
        --range CELLS     The cells to read, such as B3:F.
        --type COL=TYPE   text, integer, number, boolean, date or datetime.
        --rename OLD=NEW  Another name for a column.
        --dayfirst, --monthfirst, --decimal MARK, --delimiter MARK, --encoding NAME, --orient KEYS
        --save [PATTERN]  Keep these options for this file, or for all that fit the pattern.
        --forget          Remove the corrections that are saved for this file.

        For a node that is running, this follows the run. Interrupting leaves the run going.
        """
        from jupyter_agent.notebook.views.references import show

        with self._cell() as cell:
            show(cell, parse("agent_show", line))

    @no_var_expand
    @line_magic
    def agent_export(self, line: str) -> None:
        """Write a report, a node or a workflow as one page to send, or as an archive.

            %agent_export REF -o FILE [--no-inputs]

        -o FILE      NAME.html for a page, or NAME.zip for an archive that can be run again.
        --no-inputs  Leave the raw inputs out, but for their hashes.
        """
        from jupyter_agent.notebook.views.reports import export

        with self._cell() as cell:
            export(cell, parse("agent_export", line))

    @no_var_expand
    @line_magic
    def agent_config(self, line: str) -> None:
        """Show the settings, or change them for this kernel.

        %agent_config [KEY=VALUE ...]
        """
        from jupyter_agent.notebook.views.settings import configure

        with self._cell() as cell:
            configure(cell, parse("agent_config", line).values)

    @no_var_expand
    @line_magic
    def agent_log(self, line: str) -> None:
        """Show this conversation's calls, tokens and cost.

            %agent_log [--sent]

        --sent  Show exactly what was sent to the model.
        """
        from jupyter_agent.notebook.views.log import show_log, show_sent

        with self._cell() as cell:
            (show_sent if parse("agent_log", line).sent else show_log)(cell)

    @no_var_expand
    @line_magic
    def agent_freeze(self, line: str) -> None:
        """Turn the last turn into %%script and %agent_run cells, which need no model.

        They take the place of this cell, and are not run.
        """
        from jupyter_agent.notebook.freezing import freeze

        with self._cell() as cell:
            parse("agent_freeze", line)
            freeze(cell)

    def install(self) -> None:
        shell = self.shell
        shell.register_magics(self)
        shell.input_transformers_cleanup[:0] = self._transformers
        shell.Completer.custom_matchers.append(self._complete)
        shell.events.register("post_run_cell", self._namespace.note_result)
        if hasattr(shell.display_pub, "register_hook"):  # A terminal's has none.
            shell.display_pub.register_hook(self._namespace.history.note_display)
        rescue_running_cell(shell)

    def uninstall(self) -> None:
        shell, manager = self.shell, self.shell.magics_manager
        shell.events.unregister("post_run_cell", self._namespace.note_result)
        if hasattr(shell.display_pub, "unregister_hook"):
            shell.display_pub.unregister_hook(self._namespace.history.note_display)
        shell.Completer.custom_matchers.remove(self._complete)
        for transformer in self._transformers:
            shell.input_transformers_cleanup.remove(transformer)
        for kind, names in self.magics.items():
            for name in names:
                manager.magics[kind].pop(name, None)
        manager.magics["cell"]["script"] = self._ipythons_script
        del manager.registry[type(self).__name__]

    @context_matcher(priority=100, identifier="jupyter_agent")  # type: ignore[untyped-decorator]
    def _complete(self, context: CompletionContext) -> SimpleMatcherResult:
        return self._completer.complete(context)

    @contextmanager
    def _cell(self) -> Iterator[Cell]:
        from jupyter_agent.guard.redaction import redacting
        from jupyter_agent.notebook.cell import one_line_errors, open_cell
        from jupyter_agent.notebook.summaries import summarized

        with one_line_errors(self._namespace):
            cell = open_cell(self.shell, self._namespace, self._conversation)
            try:
                with redacting(cell.redactor.text), summarized(cell):
                    for warning in cell.project.warnings:
                        if warning not in self._warned:
                            self._warned.add(warning)
                            cell.warn(warning)
                    yield cell
            finally:
                self._conversation = cell.conversation
                cell.output.close()
