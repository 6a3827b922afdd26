/** What the panel and the cards in cells share. */
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import * as React from 'react';

import { Model } from './model';
import { messageOf } from './server';
import { Workbench } from './workbench';

export interface IServices {
  model: Model;
  workbench: Workbench;
  languages: IEditorLanguageRegistry;
}

export const Services = React.createContext<IServices>(null as unknown as IServices);

/** A way to send something to the server, whether it is under way, and why it last failed. */
export function useSending(): [(send: () => Promise<unknown>) => void, boolean, string] {
  const { model } = React.useContext(Services);
  const [busy, setBusy] = React.useState(false);
  const [error, setError] = React.useState('');
  const start = (send: () => Promise<unknown>): void => {
    setBusy(true);
    setError('');
    void send()
      .catch(reason => setError(messageOf(reason)))
      .then(() => model.refresh())
      .finally(() => setBusy(false));
  };
  return [start, busy, error];
}

/** One of the program's messages, which put names between backticks. */
export function Message({ text }: { text: string }): JSX.Element {
  const parts = text.split('`');
  return (
    <>{parts.length % 2 ? parts.map((p, n) => (n % 2 ? <code key={n}>{p}</code> : p)) : text}</>
  );
}

export function Problem({ text }: { text: string }): JSX.Element | null {
  return text ? (
    <p className="ja-problem" role="alert">
      <Message text={text} />
    </p>
  ) : null;
}
