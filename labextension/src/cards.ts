/**
 * The buttons of a card in a running cell. Its kernel is busy and cannot hear a widget, so a click
 * goes to the server, which records it where the kernel is looking.
 */
import { IAnswer, messageOf, Server } from './server';

/** What a card is about: a request to answer or a run to stop. */
export interface ISubject {
  request_id?: string;
  run_id?: string;
}

const ACTION = 'ja-w-do-';

export function listenToCard(node: HTMLElement, subject: () => ISubject, server: Server): void {
  const act = (event: Event, action: string): void => {
    // The widget itself would queue a message for a kernel that no longer wants it.
    event.stopPropagation();
    event.preventDefault();
    void send(node, action, subject(), server);
  };
  node.addEventListener(
    'click',
    event => {
      const classes = (event.target as Element).closest('button')?.classList ?? [];
      const action = [...classes].find(name => name.startsWith(ACTION));
      if (action) {
        act(event, action.slice(ACTION.length));
      }
    },
    true
  );
  node.addEventListener('input', () => node.querySelector('.ja-w-said')?.replaceChildren());
  node.addEventListener('keydown', event => {
    const action = (event.target as HTMLElement).dataset.onEnter;
    if (action && event.key === 'Enter' && !event.isComposing) {
      act(event, action);
    }
  });
}

async function send(
  card: HTMLElement,
  action: string,
  { request_id, run_id }: ISubject,
  server: Server
): Promise<void> {
  const buttons = [...card.querySelectorAll('button')];
  if (buttons.some(button => button.disabled)) {
    return;
  }
  const say = (text: string): void => {
    card.querySelector('.ja-w-said')?.replaceChildren(text);
  };
  // Focus would be lost with the card; on its cell, the notebook's keys go on working.
  if (card.contains(document.activeElement)) {
    card.closest<HTMLElement>('.jp-Cell')?.focus({ preventScroll: true });
  }
  say('');
  buttons.forEach(button => (button.disabled = true));
  try {
    if (run_id) {
      await server.stop(run_id);
    } else if (request_id) {
      await server.answer(request_id, answerIn(card, action as IAnswer['choice']));
    }
  } catch (error) {
    say(messageOf(error));
    buttons.forEach(button => (button.disabled = false));
  }
}

function answerIn(card: HTMLElement, choice: IAnswer['choice']): IAnswer {
  const checked = card.querySelectorAll<HTMLInputElement>('.ja-w-option input:checked');
  return {
    choice,
    text: card.querySelector<HTMLInputElement>('input.ja-w-words')?.value.trim(),
    selected: [...checked].map(input => input.value)
  };
}
