/** Reading and changing a notebook's cells for the agent, and undoing a turn's changes. */
import { CodeCell, ICellModel, ICodeCellModel } from '@jupyterlab/cells';
import * as nbformat from '@jupyterlab/nbformat';
import { Notebook, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

const TEXTS = ['text/markdown', 'text/plain'];
const IMAGES = ['image/png', 'image/jpeg'];
// Well over what the model gets, so that the kernel removes credentials before it cuts.
const LONGEST_TEXT = 60_000;
const MOST_IMAGES = 8;

interface IChange {
  id: string;
  after: string;
  /** Absent for a cell that was inserted. */
  before?: {
    source: string;
    outputs?: nbformat.IOutput[];
    count?: number | null;
    isDirty?: boolean;
  };
}

/** What one execution of a prompt has changed. */
export class Changes {
  readonly changed = new Signal<this, void>(this);
  /** Set once they are undone, with the number of cells that were left as the person has them. */
  undone?: { left: number };
  private readonly changes = new Map<string, IChange>();

  constructor(
    readonly execution: string,
    private readonly notebook: Notebook
  ) {}

  get count(): number {
    return this.changes.size;
  }

  edit(id: string, before: string, after: string): void {
    const cell = find(this.notebook, id);
    if (cell?.sharedModel.getSource() !== before) {
      throw new Error(
        `The cell was ${cell ? 'changed' : 'deleted'} meanwhile, so it is not edited.`
      );
    }
    // The kernel has been sent its old code, whose results would stand below the new.
    if (isCode(cell) && cell.executionState === 'running') {
      throw new Error('The cell is waiting to run with its present code, so it is not edited.');
    }
    if (cell.getMetadata('editable') === false) {
      throw new Error('The cell is read-only.');
    }
    const earlier = this.changes.get(id);
    const results = isCode(cell) && {
      outputs: cell.outputs.toJSON(),
      count: cell.executionCount,
      isDirty: cell.isDirty
    };
    const first = earlier?.after === before ? earlier : { before: { source: before, ...results } };
    setSource(cell, after);
    this.note({ ...first, id, after });
  }

  /** Below a cell, and below those that this turn has already put there. */
  insert(id: string, type: string, source: string, below: string): void {
    const shared = this.notebook.model!.sharedModel;
    const ids = shared.cells.map(cell => cell.id);
    let index = ids.indexOf(below) + 1;
    if (!index) {
      throw new Error('The cell that it was to follow was deleted meanwhile.');
    }
    while (this.changes.has(ids[index]) && !this.changes.get(ids[index])!.before) {
      index++;
    }
    const metadata = type === 'code' ? { trusted: true } : {};
    shared.insertCell(index, { id, cell_type: type, source, metadata });
    this.note({ id, after: source });
  }

  /** A cell that the person has edited since is left as it is. */
  undo(): void {
    const shared = this.notebook.model!.sharedModel;
    let left = 0;
    for (const { id, before, after } of this.changes.values()) {
      const cell = find(this.notebook, id);
      const source = cell?.sharedModel.getSource();
      if (!cell || source === before?.source) {
        continue;
      }
      if (source !== after) {
        left++;
      } else if (!before) {
        shared.deleteCell(shared.cells.findIndex(each => each.id === id));
      } else {
        setSource(cell, before.source);
        // What the undone code showed must not stand below this code.
        if (isCode(cell) && cell.executionCount !== before.count) {
          cell.outputs.fromJSON(before.outputs ?? []);
          cell.executionCount = before.count ?? null;
          (cell as { isDirty?: boolean }).isDirty = before.isDirty;
        }
      }
    }
    this.undone = { left };
    this.changed.emit();
  }

  /** Run these cells in the notebook's order, but for one that is no longer what was accepted. */
  run(ids: string[], panel: NotebookPanel): void {
    const cells = this.notebook.widgets.filter(
      ({ model: { id, sharedModel } }) =>
        ids.includes(id) && sharedModel.getSource() === this.changes.get(id)?.after
    );
    if (cells.length) {
      void NotebookActions.runCells(this.notebook, cells, panel.sessionContext);
    }
  }

  private note(change: IChange): void {
    this.changes.set(change.id, change);
    this.undone = undefined;
    this.changed.emit();
  }
}

/** Every cell as it is on the screen. Only those in `detailed` have their outputs' content. */
export function readCells(notebook: Notebook, detailed: string[]): object[] {
  let images = 0;
  const slim = (output: nbformat.IOutput, whole: boolean): object => {
    if (nbformat.isError(output)) {
      const { output_type, ename, evalue, traceback } = output;
      return { output_type, ename, evalue: cut(evalue), traceback: [cut(traceback.join('\n'))] };
    }
    if (nbformat.isStream(output)) {
      return { output_type: 'stream', text: whole ? cut(joined(output.text)) : '' };
    }
    const data = Object.entries(output.data as nbformat.IMimeBundle).map(([type, content]) => {
      const isText = whole && TEXTS.includes(type);
      const isImage = whole && IMAGES.includes(type) && images++ < MOST_IMAGES;
      return [type, isText ? cut(joined(content)) : isImage ? joined(content) : ''];
    });
    return { output_type: output.output_type, data: Object.fromEntries(data) as object };
  };
  return [...notebook.model!.cells].map(cell => ({
    id: cell.id,
    type: cell.type,
    source: cell.sharedModel.getSource(),
    ...(isCode(cell) && {
      count: cell.executionCount,
      queued: cell.executionState === 'running',
      edited: cell.isDirty,
      outputs: cell.outputs.toJSON().map(output => slim(output, detailed.includes(cell.id)))
    })
  }));
}

/** Whether a cell shows an error of the code that it has now. */
export function hasFailed({ model }: CodeCell): boolean {
  const { outputs } = model;
  const errors = Array.from({ length: outputs.length }, (_, index) => outputs.get(index))
    .filter(output => output.type === 'error')
    .map(output => output.toJSON() as nbformat.IError);
  return !model.isDirty && errors.some(error => error.ename !== 'KeyboardInterrupt');
}

export function isPrompt(cell: ICellModel): boolean {
  return /^\s*%%?agent(\s|$)/m.test(cell.sharedModel.getSource());
}

export function find(notebook: Notebook, id: string): ICellModel | undefined {
  return notebook.widgets.find(cell => cell.model.id === id)?.model;
}

export function isCode(cell: ICellModel | undefined): cell is ICodeCellModel {
  return cell?.type === 'code';
}

/** As one step of the editor's own undo, apart from any typing just before or after it. */
function setSource({ sharedModel }: ICellModel, source: string): void {
  const { undoManager } = sharedModel as { undoManager?: { stopCapturing(): void } };
  undoManager?.stopCapturing();
  sharedModel.transact(() => sharedModel.setSource(source));
  undoManager?.stopCapturing();
}

function joined(text: unknown): string {
  return Array.isArray(text) ? text.join('') : String(text);
}

function cut(text: string): string {
  const half = LONGEST_TEXT / 2;
  return text.length > LONGEST_TEXT ? `${text.slice(0, half)}\n…\n${text.slice(-half)}` : text;
}
