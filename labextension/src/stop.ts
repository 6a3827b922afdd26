/** The Stop button of a run's card. A busy kernel cannot hear a widget, so the server is told. */
import { messageOf, Server } from './server';

export function listenForStop(node: HTMLElement, runId: () => string, server: Server): void {
  const stop = (event: Event): void => {
    const button = (event.target as Element).closest<HTMLButtonElement>('button.ja-w-stop');
    if (!button) {
      return;
    }
    // The widget itself would queue a message for a kernel that no longer wants it.
    event.stopPropagation();
    // Focus would be lost with the card; on its cell, the notebook's keys go on working.
    node.closest<HTMLElement>('.jp-Cell')?.focus({ preventScroll: true });
    button.disabled = true;
    server.stop(runId()).catch(error => {
      node.querySelector('.ja-w-said')?.replaceChildren(messageOf(error));
      button.disabled = false;
    });
  };
  node.addEventListener('click', stop, true);
}
