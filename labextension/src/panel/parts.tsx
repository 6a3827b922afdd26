/** What the sections of the panel share. */
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { caretRightIcon, fileIcon, imageIcon, spreadsheetIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Model } from '../model';
import { IPlace, messageOf } from '../server';
import { Workbench } from '../workbench';

export interface IServices {
  model: Model;
  workbench: Workbench;
  languages: IEditorLanguageRegistry;
}

export const Services = React.createContext<IServices>(null as unknown as IServices);

const FIGURE = /\.(png|jpe?g|gif|webp)$/i;
const TABLE = /\.(csv|tsv|parquet|feather|xlsx)$/i;

/** A way to send something to the server, whether it is under way, and why it last failed. */
export function useSending(): [(send: () => Promise<void>) => void, boolean, string] {
  const { model } = React.useContext(Services);
  const [busy, setBusy] = React.useState(false);
  const [error, setError] = React.useState('');
  const start = (send: () => Promise<void>): void => {
    setBusy(true);
    setError('');
    send()
      .then(() => model.refresh())
      .catch(reason => setError(messageOf(reason)))
      .finally(() => setBusy(false));
  };
  return [start, busy, error];
}

export function Empty({ children }: React.PropsWithChildren): JSX.Element {
  return <p className="ja-p-empty">{children}</p>;
}

export function Problem({ text }: { text: string }): JSX.Element | null {
  return text ? (
    <p className="ja-p-problem" role="alert">
      {text}
    </p>
  ) : null;
}

interface IFoldProps {
  label: string;
  status: string;
  note: string;
  action?: React.ReactNode;
  startOpen?: boolean;
}

/** A row with a status, which opens to show more. What it holds is mounted only while open. */
export function Fold(props: React.PropsWithChildren<IFoldProps>): JSX.Element {
  const [chosen, choose] = React.useState<boolean>();
  const open = chosen ?? props.startOpen ?? false;
  return (
    <li>
      <div className="ja-p-row">
        <button
          className="ja-p-main"
          aria-expanded={open}
          title={props.label}
          onClick={() => choose(!open)}
        >
          <caretRightIcon.react tag="span" className="ja-p-caret" />
          <span className="ja-p-dot" data-status={props.status} />
          <span className="ja-p-label">{props.label}</span>
          <span className="ja-p-note">{props.note}</span>
        </button>
        {props.action}
      </div>
      {open && <div className="ja-p-more">{props.children}</div>}
    </li>
  );
}

export function Outputs({ outputs }: { outputs: IPlace[] }): JSX.Element {
  const { workbench } = React.useContext(Services);
  return (
    <ul className="ja-p-list ja-p-outputs">
      {outputs.map(place => {
        const isFigure = FIGURE.test(place.name);
        const icon = isFigure ? imageIcon : TABLE.test(place.name) ? spreadsheetIcon : fileIcon;
        return (
          <li key={place.path ?? place.name}>
            <div className="ja-p-row">
              <button className="ja-p-main" onClick={() => void workbench.open(place)}>
                <icon.react tag="span" className="ja-p-icon" />
                <span className="ja-p-label">{place.name}</span>
              </button>
            </div>
            {isFigure && place.path && <Figure path={place.path} name={place.name} />}
          </li>
        );
      })}
    </ul>
  );
}

function Figure({ path, name }: { path: string; name: string }): JSX.Element | null {
  const { workbench } = React.useContext(Services);
  const [url, setUrl] = React.useState('');
  React.useEffect(() => void workbench.urlOf(path).then(setUrl), [path]);
  return url ? <img className="ja-p-figure" src={url} alt={name} loading="lazy" /> : null;
}
