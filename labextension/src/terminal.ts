/** The tab of a terminal that the person and the agent share. */
import { JupyterFrontEnd, LabShell } from '@jupyterlab/application';
import { MainAreaWidget, Notification } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

type Tab = MainAreaWidget<Widget & { session?: { name: string } }>;

const offered = new Set<string>();

/** Show it below a notebook, which keeps the keyboard: what is being typed must not reach a shell. */
export async function showTerminal(
  app: JupyterFrontEnd,
  below: Widget,
  name: string,
  title: string
): Promise<void> {
  const open = (): Promise<Tab> => app.commands.execute('terminal:open', { name });
  if (!(app.shell instanceof LabShell)) {
    // In Jupyter Notebook a terminal is another browser tab, which would take the keyboard.
    if (!offered.has(name)) {
      offered.add(name);
      const actions = [{ label: 'Open', callback: () => void open() }];
      Notification.info('The agent is using a terminal.', { autoClose: false, actions });
    }
    return;
  }
  await app.restored; // which brings back the tabs from before a reload
  const tabs = [...app.shell.widgets('main')] as Tab[];
  const known = tabs.find(tab => tab.content?.session?.name === name);
  if (known) {
    keepTitle(known, title);
    return;
  }
  let [focused, current] = [document.activeElement, app.shell.currentWidget];
  // The person may move on while the terminal starts.
  const follow = (): void => {
    [focused, current] = [document.activeElement, app.shell.currentWidget];
  };
  document.addEventListener('focusin', follow);
  const tab = await open().finally(() => document.removeEventListener('focusin', follow));
  // Lab gives a new terminal the keyboard, now and again when it is ready. An inert one can't take it.
  tab.node.inert = true;
  keepTitle(tab, title);
  app.shell.add(tab, 'main', { mode: 'split-bottom', ref: below.id, activate: false });
  app.shell.activateById((current ?? below).id);
  (focused as HTMLElement | null)?.focus({ preventScroll: true });
  void tab.revealed.finally(() => window.setTimeout(() => (tab.node.inert = false), 500));
}

/** A terminal names its tab again whenever it connects. */
function keepTitle({ content }: Tab, title: string): void {
  if (content.title.label !== title) {
    const rename = (): void => void (content.title.label = title);
    content.title.changed.connect(rename);
    rename();
  }
}
