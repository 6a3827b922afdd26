import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, showErrorMessage } from '@jupyterlab/apputils';
import { IEditorExtensionRegistry, IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker } from '@jupyterlab/notebook';

import { announceRequests } from './attention';
import { agentIcon } from './icon';
import { cardsInView } from './live';
import { Model } from './model';
import { connectNotebook } from './notebooks';
import { AgentPanel } from './panel';
import { promptsAsProse } from './prompts';
import { messageOf, Server } from './server';
import { Workbench } from './workbench';

const SHOW_PANEL = 'jupyter-agent:show-panel';
const GO_TO_REQUEST = 'jupyter-agent:go-to-request';
const ASK_ABOUT_FILE = 'jupyter-agent:ask-about-file';

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  languages: IEditorLanguageRegistry,
  editors: IEditorExtensionRegistry,
  browsers: IFileBrowserFactory | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null
): void {
  const server = new Server(app.serviceManager.serverSettings);
  const workbench = new Workbench(app, notebooks, browsers, server);
  const model = new Model(server, () => workbench.folder());
  const panel = new AgentPanel({ model, workbench, languages });
  app.shell.add(panel, 'left', { rank: 250 });
  restorer?.add(panel, panel.id);
  editors.addExtension(promptsAsProse);

  notebooks.forEach(notebook => connectNotebook(app, notebook, model));
  notebooks.widgetAdded.connect((_, notebook) => connectNotebook(app, notebook, model));
  notebooks.currentChanged.connect(() => void model.refresh());
  announceRequests(model, panel, () => void app.commands.execute(GO_TO_REQUEST));

  app.commands.addCommand(SHOW_PANEL, {
    label: 'Show the Agent Panel',
    execute: () => app.shell.activateById(panel.id)
  });
  app.commands.addCommand(GO_TO_REQUEST, {
    label: 'Go to the Waiting Approval',
    execute: () => {
      const [card] = cardsInView();
      if (card) {
        card.querySelector<HTMLElement>('.ja-w-option input, button')?.focus();
      } else {
        app.shell.activateById(panel.id);
        panel.showRequests();
      }
    }
  });
  app.commands.addCommand(ASK_ABOUT_FILE, {
    label: () =>
      `Ask the agent about ${workbench.selectedFiles().length > 1 ? 'these files' : 'this file'}`,
    icon: agentIcon.bindprops({ stylesheet: 'menuItem' }),
    isVisible: () => workbench.selectedFiles().length > 0,
    execute: () =>
      workbench
        .askAbout(workbench.selectedFiles())
        .catch(error => showErrorMessage('Cannot ask about this file', messageOf(error)))
  });
  for (const command of [SHOW_PANEL, GO_TO_REQUEST]) {
    palette?.addItem({ command, category: 'Agent' });
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-agent:plugin',
  description: 'Approval cards, live runs and the side panel of jupyter-agent.',
  autoStart: true,
  requires: [INotebookTracker, IEditorLanguageRegistry, IEditorExtensionRegistry],
  optional: [IFileBrowserFactory, ICommandPalette, ILayoutRestorer],
  activate
};

export default plugin;
