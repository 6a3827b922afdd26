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

/** Add what an execution shows from now on to a cell, and let the cell end when it does. */
export function adopt(cell: ICodeCellModel, message: KernelMessage.IMessage): void {
  if (KernelMessage.isErrorMsg(message)) {
    cell.outputs.add({ ...message.content, output_type: 'error' });
  } else if (KernelMessage.isStreamMsg(message)) {
    cell.outputs.add({ ...message.content, output_type: 'stream' });
  } else if (
    KernelMessage.isDisplayDataMsg(message) ||
    KernelMessage.isUpdateDisplayDataMsg(message)
  ) {
    const { data, metadata } = message.content;
    if (data['text/plain']) {
      cell.outputs.add({ output_type: 'display_data', data, metadata });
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
