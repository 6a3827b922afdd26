/** What the extension does for each notebook: show live outputs, and act on its kernel's events. */
import { JupyterFrontEnd } from '@jupyterlab/application';
import { MainAreaWidget, Notification } from '@jupyterlab/apputils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

import { LIVE_MIME, LiveOutput, WIDGET_MIME } from './live';
import { Model } from './model';
import { messageOf } from './server';

const EVENT_MIME = 'application/vnd.jupyter-agent.event.v1+json';

type KernelEvent =
  | { event: 'request'; request_id: string }
  | { event: 'insert_cell'; id: string; code: string; below: string }
  | { event: 'terminal'; root: string; template: string; title: string };

export function connectNotebook(app: JupyterFrontEnd, panel: NotebookPanel, model: Model): void {
  const { sessionContext } = panel;
  const { rendermime } = panel.content;
  rendermime.addFactory(
    {
      safe: false,
      mimeTypes: [LIVE_MIME],
      createRenderer: () => new LiveOutput(rendermime, sessionContext, model.server)
    },
    0
  );

  // Without ipywidgets' own extension a card cannot show, so the kernel must use `input()`.
  const showsCards = (): boolean => rendermime.getFactory(WIDGET_MIME) !== undefined;
  const introduce = (): void => {
    const kernel = sessionContext.session?.kernel;
    if (kernel && showsCards()) {
      model.server.introduce(kernel.clientId).catch(console.warn);
    }
  };
  sessionContext.kernelChanged.connect(introduce, panel);
  introduce();

  let terminals = Promise.resolve();
  let inserted = { execution: '', id: '' };
  const act = async (event: KernelEvent, execution: string): Promise<void> => {
    if (event.event === 'request' && showsCards()) {
      await model.server.acknowledge(event.request_id).catch(console.warn);
    } else if (event.event === 'insert_cell') {
      insertCell(panel, event, inserted.execution === execution ? inserted.id : '');
      inserted = { execution, id: event.id };
    } else if (event.event === 'terminal') {
      // One at a time: a call asks when it starts and again when it ends.
      const open = () => openTerminal(app, panel, model, event);
      await (terminals = terminals.then(open, open));
    }
    await model.refresh();
  };
  // From the kernel's messages and not the page: a cell that is out of view is not rendered.
  sessionContext.iopubMessage.connect((_, message) => {
    const event = KernelMessage.isUpdateDisplayDataMsg(message) && message.content.data[EVENT_MIME];
    if (event) {
      const execution = (message.parent_header as KernelMessage.IHeader).msg_id;
      act(event as unknown as KernelEvent, execution).catch(error =>
        Notification.error(messageOf(error))
      );
    }
  }, panel);
}

/** Below the running cell, and below `previous`, the last cell that it added. */
function insertCell(
  panel: NotebookPanel,
  { id, code, below }: Extract<KernelEvent, { event: 'insert_cell' }>,
  previous: string
): void {
  const notebook = panel.model?.sharedModel;
  const ids = notebook?.cells.map(cell => cell.id) ?? [];
  // Every view of this kernel gets the event: another notebook, or a second view of this one.
  if (!notebook || !ids.includes(below) || ids.includes(id)) {
    return;
  }
  const index = Math.max(ids.indexOf(below), ids.indexOf(previous)) + 1;
  notebook.insertCell(index, { id, cell_type: 'code', source: code, metadata: { trusted: true } });
}

async function openTerminal(
  app: JupyterFrontEnd,
  panel: NotebookPanel,
  model: Model,
  { root, template, title }: Extract<KernelEvent, { event: 'terminal' }>
): Promise<void> {
  const name = await model.server.terminal(root, template);
  const tabs = [...app.shell.widgets('main')];
  if (name === null || tabs.some(tab => tab.node.dataset.agentTerminal === name)) {
    return;
  }
  const focused = document.activeElement as HTMLElement | null;
  const tab = (await app.commands.execute('terminal:open', { name })) as MainAreaWidget;
  tab.node.dataset.agentTerminal = name;
  // A terminal names its tab again whenever it connects.
  const rename = (): void => void (tab.content.title.label = title);
  tab.content.title.changed.connect(rename);
  rename();
  // Below the notebook, which keeps the keyboard: what is being typed must not reach a shell.
  app.shell.add(tab, 'main', { mode: 'split-bottom', ref: panel.id, activate: false });
  app.shell.activateById(panel.id);
  requestAnimationFrame(() => focused?.focus({ preventScroll: true }));
}
