/** What the panel and the menu do to the rest of JupyterLab. */
import { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { IPlace, Server } from './server';

const LOAD = '%load_ext jupyter_agent';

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

  async open({ name, path, is_folder }: IPlace): Promise<void> {
    if (path === null) {
      Notification.warning(`${name} is outside the folder that JupyterLab serves.`, {
        autoClose: 5000
      });
    } else if (is_folder) {
      await this.app.commands.execute('filebrowser:go-to-path', { path });
    } else {
      const factory = path.endsWith('.md') ? { factory: 'Markdown Preview' } : {};
      await this.app.commands.execute('docmanager:open', { path, ...factory });
    }
  }

  urlOf(path: string): Promise<string> {
    return this.app.serviceManager.contents.getDownloadUrl(path);
  }

  /** Type a reference at the cursor of the notebook in use. */
  insert(reference: string): void {
    const panel = this.notebooks.currentWidget;
    const cell = panel?.content.activeCell;
    if (!panel || !cell?.editor) {
      Notification.info('Open a notebook to insert a reference.', { autoClose: 5000 });
      return;
    }
    const { editor } = cell;
    const before = cell.model.sharedModel
      .getSource()
      .slice(0, editor.getOffsetAt(editor.getSelection().start));
    editor.replaceSelection?.(`${/[^\s=]$/.test(before) ? ' ' : ''}${reference} `);
    this.edit(panel);
  }

  /** Begin a prompt about files, in the notebook in use or a new one beside them. */
  async askAbout(files: string[]): Promise<void> {
    const panel = this.notebooks.currentWidget ?? (await this.newNotebook(files[0]));
    await panel.context.ready;
    const folder = this.local(PathExt.dirname(panel.context.path));
    const references = await Promise.all(files.map(file => this.server.reference(file, folder)));
    const notebook = panel.content;
    const shared = panel.context.model.sharedModel;
    const sources = [`%agent ${references.join(' ')} `];
    // Loading has its own cell, since the prompt is only left as typed once the magics are loaded.
    if (!shared.cells.some(cell => /^%(re)?load_ext +jupyter_agent\b/m.test(cell.getSource()))) {
      sources.unshift(LOAD);
    }
    let index = notebook.activeCellIndex;
    for (const [number, source] of sources.entries()) {
      const cell = shared.cells[index];
      if (number === 0 && cell?.cell_type === 'code' && !cell.getSource().trim()) {
        cell.setSource(source);
      } else {
        shared.insertCell(++index, { cell_type: 'code', source, metadata: { trusted: true } });
      }
    }
    this.app.shell.activateById(panel.id);
    if (sources.length > 1) {
      await panel.sessionContext.ready;
      notebook.activeCellIndex = index - 1;
      notebook.deselectAll();
      void this.app.commands.execute('notebook:run-cell');
    }
    notebook.activeCellIndex = index;
    notebook.deselectAll();
    await notebook.scrollToItem(index);
    await notebook.activeCell?.ready;
    this.edit(panel);
    notebook.activeCell?.editor?.setCursorPosition({
      line: 0,
      column: sources[sources.length - 1].length
    });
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
