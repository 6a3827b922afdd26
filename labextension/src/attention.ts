/** Making sure that a waiting request is noticed, without ever taking the keyboard. */
import { Notification } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { cardsInView } from './live';
import { Model } from './model';

// Long enough for a card to be drawn.
const PATIENCE = 1500;

export function announceRequests(model: Model, panel: Widget, show: () => void): void {
  const seen = new Map<string, string | undefined>();
  const noticed = (id: string): boolean =>
    panel.isVisible || cardsInView().some(card => card.dataset.request === id);
  const announce = (id: string, message: string): void => {
    if (seen.has(id) && !noticed(id)) {
      const actions = [{ label: 'Show', callback: show }];
      seen.set(id, Notification.info(message, { autoClose: false, actions }));
    }
  };
  model.changed.connect(() => {
    const waiting = model.requests.length;
    panel.title.dataset = { ...panel.title.dataset, waiting: waiting ? String(waiting) : '' };
    for (const [id, notification] of seen) {
      const over = !model.requests.some(request => request.id === id);
      // Or it would lie over the card's own buttons.
      if (notification && (over || noticed(id))) {
        Notification.dismiss(notification);
        seen.set(id, undefined);
      }
      if (over) {
        seen.delete(id);
      }
    }
    for (const { id, kind } of model.requests.filter(request => !seen.has(request.id))) {
      seen.set(id, undefined);
      const message = `The agent is waiting for your ${kind === 'approval' ? kind : 'answer'}.`;
      // It may have been answered meanwhile.
      window.setTimeout(() => void model.refresh().then(() => announce(id, message)), PATIENCE);
    }
  });
}
