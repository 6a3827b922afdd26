/**
 * JupyterLab follows a cell's outputs only in the page that ran it, so a reload would lose a turn's
 * answer, and leave a form with the result of other values.
 */
import { ICodeCellModel } from '@jupyterlab/cells';
import { Notebook } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';
import { JSONExt } from '@lumino/coreutils';

import { isCode } from './cells';

// The key of an output's metadata that names it across reloads.
const NAME = 'jupyter_agent_output';

/** Puts in a cell what an execution shows from now on. */
export class Follower {
  private readonly places = new Map<string, number>();

  /** With `onlyUpdates`, JupyterLab still adds new outputs, and has lost only the earlier ones. */
  constructor(
    readonly execution: string,
    private readonly cell: ICodeCellModel,
    private readonly onlyUpdates: boolean
  ) {
    cell.outputs.clear();
    cell.trusted = true;
  }

  receive(message: KernelMessage.IMessage): void {
    if (KernelMessage.isUpdateDisplayDataMsg(message)) {
      this.display(message.content);
    } else if (this.onlyUpdates) {
      if (KernelMessage.isDisplayDataMsg(message)) {
        this.places.set(message.content.transient?.display_id ?? '', -1);
      }
    } else if (KernelMessage.isDisplayDataMsg(message)) {
      this.display(message.content);
    } else if (KernelMessage.isErrorMsg(message)) {
      this.cell.outputs.add({ ...message.content, output_type: 'error' });
    } else if (KernelMessage.isStreamMsg(message)) {
      this.cell.outputs.add({ ...message.content, output_type: 'stream' });
    }
  }

  private display({ data, metadata, transient }: KernelMessage.IDisplayDataMsg['content']): void {
    const output = { output_type: 'display_data', data, metadata };
    const [id, { outputs }] = [transient?.display_id, this.cell];
    const place = id ? this.places.get(id) : undefined;
    if (place === undefined && data['text/plain']) {
      this.places.set(id ?? '', outputs.add(output) - 1);
    } else if (place !== undefined && place >= 0 && place < outputs.length) {
      outputs.set(place, output);
    }
  }
}

/** Apply an update to the output that it names, if JupyterLab has lost track of that one. */
export function updateNamed(
  notebook: Notebook,
  { content: { data, metadata } }: KernelMessage.IUpdateDisplayDataMsg
): void {
  for (const { model } of metadata[NAME] ? notebook.widgets : []) {
    for (let index = 0; isCode(model) && index < model.outputs.length; index++) {
      const output = model.outputs.get(index);
      if (output.metadata[NAME] === metadata[NAME] && !JSONExt.deepEqual(output.data, data)) {
        model.outputs.set(index, { output_type: 'display_data', data, metadata });
      }
    }
  }
}
