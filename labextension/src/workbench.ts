/** What the panel, the menus and the cells' buttons do to the rest of JupyterLab. */
import { JupyterFrontEnd } from '@jupyterlab/application';
import { Dialog, Notification, showDialog, showErrorMessage } from '@jupyterlab/apputils';
import { Cell, CodeCell } from '@jupyterlab/cells';
import { PathExt } from '@jupyterlab/coreutils';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { isPrompt } from './cells';
import { IPlace, messageOf, Server } from './server';

const LOAD = '%load_ext jupyter_agent';
const LOADS = /^%(re)?load_ext +jupyter_agent\b/m;
const ASKS = { fix: 'Fix the error in', explain: 'Explain' };

/** A cell, in the notebook that has this kernel or else this path. */
export interface ICellPlace {
  notebook: string;
  cell: string;
  kernel?: string;
}

export class Workbench {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly notebooks: INotebookTracker,
    private readonly browsers: IFileBrowserFactory | null,
    private readonly server: Server
  ) {}

  /** The folder of the last notebook in use, else that of the file browser. */
  folder(): string {
    const notebook = this.notebooks.currentWidget?.context.path;
    const browsed = this.browsers?.tracker.currentWidget?.model.path ?? '';
    return this.local(notebook ? PathExt.dirname(notebook) : browsed);
  }

  selectedFiles(): string[] {
    const items = [...(this.browsers?.tracker.currentWidget?.selectedItems() ?? [])];
    return items.filter(item => item.type !== 'directory').map(item => this.local(item.path));
  }

  /** Open a file in JupyterLab. A table that it has no viewer for gets a preview. */
  async open(place: IPlace, { edit = false } = {}): Promise<void> {
    const { name, path, is_folder } = place;
    const hasViewer = path !== null && this.app.docRegistry.getFileTypesForPath(path).length > 0;
    const html =
      is_folder || hasViewer ? null : await this.server.preview(place.file_id, this.folder());
    if (html) {
      await this.preview(place, html);
    } else if (path === null) {
      throw new Error(`${name} is outside the folder that JupyterLab serves.`);
    } else if (is_folder) {
      await this.app.commands.execute('filebrowser:go-to-path', { path });
    } else {
      const factory = path.endsWith('.md') && !edit ? { factory: 'Markdown Preview' } : {};
      await this.app.commands.execute('docmanager:open', { path, ...factory });
    }
  }

  urlOf(path: string): Promise<string> {
    return this.app.serviceManager.contents.getDownloadUrl(path);
  }

  async download(path: string): Promise<void> {
    const link = document.createElement('a');
    link.href = await this.urlOf(path);
    link.download = '';
    link.click();
  }

  /** The open notebook that a cell is in. */
  notebookOf({ notebook, kernel }: ICellPlace): NotebookPanel | undefined {
    return this.notebooks.find(({ sessionContext, context }) =>
      kernel ? sessionContext.session?.kernel?.id === kernel : context.localPath === notebook
    );
  }

  /** Bring a cell into view, and run it if it is still a prompt and that is wanted. */
  async showCell(place: ICellPlace, { run = false } = {}): Promise<void> {
    const open = () => this.app.commands.execute('docmanager:open', { path: place.notebook });
    const panel = this.notebookOf(place) ?? ((await open()) as NotebookPanel | undefined);
    if (!panel) {
      return; // Jupyter Notebook has opened it in another tab, or has said why it cannot.
    }
    this.app.shell.activateById(panel.id);
    await panel.context.ready;
    const cell = panel.content.widgets.find(each => each.model.id === place.cell);
    if (!cell) {
      throw new Error('That cell is no longer in the notebook.');
    }
    await select(panel, cell);
    if (run && isPrompt(cell.model)) {
      await load(panel);
      void NotebookActions.runCells(panel.content, [cell], panel.sessionContext);
    }
  }

  /** Type a reference in the active cell: at the cursor, or at the end if that was never placed. */
  insert(reference: string): void {
    const panel = this.notebookInUse();
    const { editor, model } = panel.content.activeCell ?? {};
    if (!editor || !model) {
      return;
    }
    const source = model.sharedModel.getSource();
    if (editor.getOffsetAt(editor.getSelection().end) === 0) {
      // A prompt of one line ends with its line, whatever code follows.
      const line = /^\s*%agent\w*\b.*/m.exec(source);
      const end = line ? line.index + line[0].length : source.length;
      editor.setCursorPosition(editor.getPositionAt(end)!);
    }
    const before = source.slice(0, editor.getOffsetAt(editor.getSelection().start));
    editor.replaceSelection?.(`${/[^\s=]$/.test(before) ? ' ' : ''}${reference} `);
    this.edit(panel);
  }

  /** Begin a prompt about files, in the notebook in use or a new one beside them. */
  async askAbout(files: string[]): Promise<void> {
    const panel = this.notebooks.currentWidget ?? (await this.newNotebook(files[0]));
    await panel.context.ready;
    const folder = PathExt.dirname(panel.context.localPath);
    const references = await Promise.all(files.map(file => this.server.reference(file, folder)));
    await this.begin(`%agent ${references.join(' ')} `, panel);
  }

  /** Add a prompt below the active cell, and leave the cursor at its end. */
  async begin(prompt: string, panel = this.notebookInUse()): Promise<void> {
    this.app.shell.activateById(panel.id);
    const cell = await addPrompt(panel, panel.content.activeCell, prompt);
    await cell.ready;
    cell.editor?.setCursorPosition({ line: 0, column: prompt.length });
    this.edit(panel);
    await load(panel);
  }

  /** Ask at once, in a new cell below the one that is meant. */
  askAboutCell(panel: NotebookPanel, about: Cell, what: keyof typeof ASKS): void {
    // JupyterLab's own ids are long, and their start is enough.
    const id = about.model.id.replace(/^([0-9a-f]{8})-[0-9a-f-]{27}$/, '$1');
    const prompt = `%agent ${ASKS[what]} cell ${id}, above.`;
    addPrompt(panel, about, prompt)
      .then(cell => load(panel).then(() => cell))
      // A click asks about the cell as it is now, though these very words may have a recording.
      .then(cell => CodeCell.execute(cell, panel.sessionContext, { jupyter_agent_fresh: true }))
      .catch(error => {
        // A restart cancels the execution, which is no news to the person who asked for it.
        if (!messageOf(error).startsWith('Canceled')) {
          Notification.error(messageOf(error), { autoClose: 8000 });
        }
      });
  }

  private notebookInUse(): NotebookPanel {
    if (!this.notebooks.currentWidget) {
      throw new Error('Open a notebook first.');
    }
    return this.notebooks.currentWidget;
  }

  private async preview({ name, path }: IPlace, html: string): Promise<void> {
    const body = new Widget();
    body.addClass('ja-preview');
    body.node.innerHTML = html;
    const download = path === null ? [] : [Dialog.cancelButton({ label: 'Download' })];
    const buttons = [...download, Dialog.okButton({ label: 'Close' })];
    const { button } = await showDialog({ title: name, body, buttons });
    if (path !== null && button.label === 'Download') {
      await this.download(path);
    }
  }

  private async newNotebook(beside: string): Promise<NotebookPanel> {
    const kernelName = this.app.serviceManager.kernelspecs.specs?.kernelspecs.python3?.name;
    const options = { cwd: PathExt.dirname(beside), ...(kernelName ? { kernelName } : {}) };
    return (await this.app.commands.execute('notebook:create-new', options)) as NotebookPanel;
  }

  private edit(panel: NotebookPanel): void {
    this.app.shell.activateById(panel.id);
    panel.content.mode = 'edit';
    panel.content.activeCell?.editor?.focus();
  }

  private local(path: string): string {
    return this.app.serviceManager.contents.localPath(path);
  }
}

/** Do something that a click asked for, and say why if it cannot be done. */
export function attempt(title: string, action: () => unknown): void {
  Promise.resolve()
    .then(action)
    .catch(error => showErrorMessage(title, messageOf(error)));
}

export function isPython({ model }: NotebookPanel): boolean {
  return ['', 'python'].includes(model?.defaultKernelLanguage ?? '');
}

/** Add a prompt's cell, in the place of an empty one, and select it. */
async function addPrompt(panel: NotebookPanel, below: Cell | null, prompt: string) {
  if (!isPython(panel)) {
    throw new Error('The agent works in Python notebooks.');
  }
  const { content } = panel;
  const shared = panel.context.model.sharedModel;
  content.mode = 'command'; // or what is typed meanwhile would land before the prompt
  let index = below ? content.widgets.indexOf(below) : -1;
  const add = (source: string): CodeCell => {
    if (shared.cells[index]?.cell_type === 'code' && !shared.cells[index].getSource().trim()) {
      shared.cells[index].setSource(source);
    } else {
      shared.insertCell(++index, { cell_type: 'code', source, metadata: { trusted: true } });
    }
    return content.widgets[index] as CodeCell;
  };
  // Run All will need it. It has its own cell, since a prompt is left as typed only once it has run.
  const hasLoader = shared.cells.slice(0, index + 1).some(cell => LOADS.test(cell.getSource()));
  if (!hasLoader) {
    const isEmpty = !shared.cells[index]?.getSource().trim();
    if (isEmpty) {
      add(LOAD);
    } else {
      // At the top, so that the prompt stands right below the cell that it is about.
      shared.insertCell(0, { cell_type: 'code', source: LOAD, metadata: { trusted: true } });
      index++;
    }
  }
  const cell = add(prompt);
  await select(panel, cell);
  return cell;
}

/** A cell that loads the magics may not have run in this kernel. Loading twice does nothing. */
async function load({ sessionContext }: NotebookPanel): Promise<void> {
  await sessionContext.ready;
  if (sessionContext.hasNoKernel) {
    await sessionContext.startKernel();
  }
  const kernel = sessionContext.session?.kernel;
  if (!kernel) {
    throw new Error('This notebook has no kernel. Choose one, and run the new cell.');
  }
  // Not awaited, since the kernel may be busy. It takes its requests in order.
  kernel.requestExecute({ code: LOAD, silent: true, store_history: false, stop_on_error: false });
}

async function select({ content }: NotebookPanel, cell: Cell): Promise<void> {
  content.activeCellIndex = content.widgets.indexOf(cell);
  content.deselectAll();
  await content.scrollToItem(content.activeCellIndex);
}
