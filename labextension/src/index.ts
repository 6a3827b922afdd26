import {
  ILabShell,
  ILayoutRestorer,
  JupyterFrontEnd,
  JupyterFrontEndPlugin
} from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import { IEditorExtensionRegistry, IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker } from '@jupyterlab/notebook';

import { announceRequests } from './attention';
import { cardInView, focusCard } from './card';
import { hasFailed } from './cells';
import { agentIcon } from './icon';
import { Model } from './model';
import { Connection } from './notebooks';
import { AgentPanel } from './panel';
import { promptsAsProse } from './prompts';
import { IRequest, Server } from './server';
import { attempt, isPython, Workbench } from './workbench';

const SHOW_PANEL = 'jupyter-agent:show-panel';
const GO_TO_REQUEST = 'jupyter-agent:go-to-request';
const ASK_ABOUT_FILE = 'jupyter-agent:ask-about-file';
const EXPLAIN_CELL = 'jupyter-agent:explain-cell';
const FIX_CELL = 'jupyter-agent:fix-cell';

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  languages: IEditorLanguageRegistry,
  editors: IEditorExtensionRegistry,
  browsers: IFileBrowserFactory | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
  lab: ILabShell | null
): void {
  const server = new Server(app.serviceManager.serverSettings);
  const workbench = new Workbench(app, notebooks, browsers, server);
  const model = new Model(server, () => workbench.folder());
  const services = { model, workbench, languages };
  const panel = new AgentPanel(services);
  app.shell.add(panel, 'left', { rank: 250 });
  restorer?.add(panel, panel.id);
  editors.addExtension(promptsAsProse);

  notebooks.forEach(notebook => new Connection(app, notebook, services));
  notebooks.widgetAdded.connect((_, notebook) => new Connection(app, notebook, services));
  notebooks.currentChanged.connect(() => void model.refresh());

  /** Put the keyboard on a request's card: in its cell if that is at hand, else in the panel. */
  const goTo = async ({ id, origin }: IRequest): Promise<void> => {
    const drawn = () => new Promise(resolve => window.setTimeout(resolve, 200));
    const selector = `.ja-card[data-request="${id}"]`;
    const notebook = origin && workbench.notebookOf(origin);
    if (notebook && !cardInView(id)) {
      await workbench.showCell(origin).catch(() => undefined);
      await drawn();
      notebook.node.querySelector(selector)?.scrollIntoView({ block: 'nearest' });
    }
    if (!cardInView(id)) {
      app.shell.activateById(panel.id);
      await drawn();
    }
    const card = cardInView(id) ?? panel.node.querySelector<HTMLElement>(selector);
    if (card) {
      focusCard(card);
    }
  };
  announceRequests(model, panel, request => void goTo(request));

  const { commands } = app;
  const icon = agentIcon.bindprops({ stylesheet: 'menuItem' });
  commands.addCommand(SHOW_PANEL, {
    label: 'Show the Agent Panel',
    execute: () => app.shell.activateById(panel.id)
  });
  commands.addCommand(GO_TO_REQUEST, {
    label: 'Go to the Waiting Approval',
    execute: () => {
      const request = model.requests.find(({ id }) => cardInView(id)) ?? model.requests[0];
      return request ? goTo(request) : commands.execute(SHOW_PANEL);
    }
  });
  commands.addCommand(ASK_ABOUT_FILE, {
    label: () =>
      `Ask the agent about ${workbench.selectedFiles().length > 1 ? 'these files' : 'this file'}`,
    icon,
    // The file browser of Jupyter Notebook is a page of its own, with no notebook to write in.
    isVisible: () => workbench.selectedFiles().length > 0 && !!(lab ?? notebooks.currentWidget),
    execute: () =>
      attempt('Cannot ask about this file', () => workbench.askAbout(workbench.selectedFiles()))
  });
  const addCellCommand = (id: string, label: string, what: 'fix' | 'explain'): void => {
    const applies = (): boolean => {
      const { currentWidget: notebook, activeCell: cell } = notebooks;
      const fits = what === 'explain' || (cell instanceof CodeCell && hasFailed(cell));
      return !!notebook && isPython(notebook) && !!cell?.model.sharedModel.getSource() && fits;
    };
    commands.addCommand(id, {
      label,
      icon,
      isEnabled: applies,
      isVisible: applies,
      execute: () => workbench.askAboutCell(notebooks.currentWidget!, notebooks.activeCell!, what)
    });
  };
  addCellCommand(EXPLAIN_CELL, 'Explain with agent', 'explain');
  addCellCommand(FIX_CELL, 'Fix with agent', 'fix');
  for (const command of [SHOW_PANEL, GO_TO_REQUEST, EXPLAIN_CELL, FIX_CELL]) {
    palette?.addItem({ command, category: 'Agent' });
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-agent:plugin',
  description: 'Approval cards, cell edits, live runs and the side panel of jupyter-agent.',
  autoStart: true,
  requires: [INotebookTracker, IEditorLanguageRegistry, IEditorExtensionRegistry],
  optional: [IFileBrowserFactory, ICommandPalette, ILayoutRestorer, ILabShell],
  activate
};

export default plugin;
