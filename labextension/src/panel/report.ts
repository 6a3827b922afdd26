/** A report as its readers will see it, with its values filled in. */
import { Dialog, Notification, showDialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { Model } from '../model';
import { IItem } from '../server';
import { Workbench } from '../workbench';

const EDIT = 'Edit the text';
const FORMATS: Record<string, string> = {
  'Export as a page': 'html',
  'Export as an archive': 'zip'
};

export async function showReport(item: IItem, model: Model, workbench: Workbench): Promise<void> {
  const { title, html, text } = await model.server.report(item.id, model.path());
  const frame = document.createElement('iframe');
  frame.className = 'ja-report';
  frame.title = title;
  frame.setAttribute('sandbox', 'allow-scripts'); // for charts, with no way to JupyterLab's origin;
  // Or a link within the page would be taken from JupyterLab's own address.
  frame.srcdoc = html.replace('<head>', '<head><base href="about:srcdoc">');
  const actions = [...(text.path ? [EDIT] : []), ...Object.keys(FORMATS)];
  const { button } = await showDialog({
    title,
    body: new Widget({ node: frame }),
    buttons: [
      ...actions.map(label => Dialog.cancelButton({ label })),
      Dialog.okButton({ label: 'Close' })
    ]
  });
  if (button.label === EDIT) {
    await workbench.open({ ...item.place, path: text.path }, { edit: true });
  } else if (button.label in FORMATS) {
    const made = await model.server.export(item.reference, FORMATS[button.label], model.path());
    for (const warning of made.warnings) {
      Notification.warning(warning.replaceAll('`', ''), { autoClose: false });
    }
    Notification.success(`Saved as ${made.file_id}`, { autoClose: 8000 });
    await (made.path && workbench.download(made.path));
  }
}
