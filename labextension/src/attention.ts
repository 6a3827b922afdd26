/** Making sure that a waiting request is noticed, without ever taking the keyboard. */
import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { Widget } from '@lumino/widgets';

import { cardInView } from './card';
import { Model } from './model';
import { IRequest } from './server';

// In milliseconds. It is long enough for a card to be drawn.
const PATIENCE = 1500;

export function announceRequests(
  model: Model,
  panel: Widget,
  show: (request: IRequest) => void
): void {
  // The requests whose cards are out of view: since when, and the notification if there is one.
  const unseen = new Map<string, { since: number; notification?: string }>();
  const look = (): void => {
    const hidden = model.requests.filter(({ id }) => !panel.isVisible && !cardInView(id));
    for (const [id, { notification }] of unseen) {
      if (!hidden.some(request => request.id === id)) {
        unseen.delete(id);
        if (notification) {
          Notification.dismiss(notification); // or it would lie over the card's own buttons
        }
      }
    }
    for (const request of hidden) {
      const state = unseen.get(request.id) ?? { since: Date.now() };
      unseen.set(request.id, state);
      if (Date.now() - state.since >= PATIENCE) {
        const actions = [{ label: 'Show', callback: () => show(request) }];
        state.notification ??= Notification.info(wording(request), { autoClose: false, actions });
      }
    }
  };
  window.setInterval(look, 500);
  model.changed.connect(() => {
    const waiting = String(model.requests.length || '');
    if (panel.title.dataset.waiting !== waiting) {
      panel.title.dataset = { ...panel.title.dataset, waiting };
    }
  });
}

function wording({ kind, origin }: IRequest): string {
  const where = origin ? ` in ${PathExt.basename(origin.notebook)}` : '';
  return `The agent is waiting for your ${kind === 'approval' ? kind : 'answer'}${where}.`;
}
