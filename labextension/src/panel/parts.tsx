/** What the sections of the panel share. */
import { caretRightIcon, fileIcon, imageIcon, spreadsheetIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Holder, IPlace, messageOf } from '../server';
import { Message, Problem, Services } from '../services';
import { attempt } from '../workbench';

const FIGURE = /\.(png|jpe?g|gif|webp)$/i;
const TABLE = /\.(csv|tsv|parquet|feather|xlsx)$/i;
const FILES = 20;

export function Empty({ children }: React.PropsWithChildren): JSX.Element {
  return <p className="ja-p-empty">{children}</p>;
}

export function More({ label, show }: { label: string; show: () => void }): JSX.Element {
  return (
    <button className="ja-link ja-p-show-more" onClick={show}>
      {label}
    </button>
  );
}

export function StaleMark({ reason }: { reason?: string }): JSX.Element | null {
  return reason ? (
    <span className="ja-p-stale" title={reason.replaceAll('`', '')}>
      stale
    </span>
  ) : null;
}

export function Warning({ text }: { text: string }): JSX.Element {
  return (
    <p className="ja-p-warning">
      <Message text={text} />
    </p>
  );
}

interface IFoldProps {
  label: string;
  status?: string;
  /** What stands below the label. Those that are empty are left out. */
  notes?: (string | undefined)[];
  stale?: string;
  action?: React.ReactNode;
  startOpen?: boolean;
}

/** A row that opens to show more. What it holds is mounted only while it is open. */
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
          {props.status && <span className="ja-p-dot" data-status={props.status} />}
          <span className="ja-p-texts">
            <span className="ja-p-label">{props.label}</span>{' '}
            <span className="ja-p-note">{props.notes?.filter(Boolean).join(' · ')}</span>
          </span>
          <StaleMark reason={props.stale} />
        </button>
        {props.action}
      </div>
      {open && <div className="ja-p-more">{props.children}</div>}
    </li>
  );
}

/** The files of a run, a turn or a dataset. They are read again when `version` changes. */
export function Files({ of, version }: { of: Holder; version?: string }): JSX.Element {
  const { model, workbench } = React.useContext(Services);
  const [limit, setLimit] = React.useState(FILES);
  const [found, setFound] = React.useState<{ files: IPlace[]; total: number }>();
  const [error, setError] = React.useState('');
  React.useEffect(() => {
    setError('');
    model.server.files(of, limit, model.path()).then(setFound, why => setError(messageOf(why)));
  }, [limit, version]);
  const rest = found ? found.total - found.files.length : 0;
  return (
    <>
      <Problem text={error} />
      {'dataset' in of && found?.total === 0 && <p className="ja-p-quiet">It has no files.</p>}
      <ul className="ja-p-list ja-p-files">
        {found?.files.map(place => {
          const isFigure = FIGURE.test(place.name);
          const icon = isFigure ? imageIcon : TABLE.test(place.name) ? spreadsheetIcon : fileIcon;
          return (
            <li key={place.file_id}>
              <div className="ja-p-row">
                <button
                  className="ja-p-main"
                  title={place.file_id}
                  onClick={() => attempt('Cannot open this file', () => workbench.open(place))}
                >
                  <icon.react tag="span" className="ja-p-icon" />
                  <span className="ja-p-label">{place.name}</span>
                </button>
              </div>
              {isFigure && place.path && <Figure path={place.path} name={place.name} />}
            </li>
          );
        })}
      </ul>
      {rest > 0 && (
        <More label={`${rest.toLocaleString()} more files`} show={() => setLimit(limit * 5)} />
      )}
    </>
  );
}

function Figure({ path, name }: { path: string; name: string }): JSX.Element | null {
  const { workbench } = React.useContext(Services);
  const [url, setUrl] = React.useState('');
  React.useEffect(() => void workbench.urlOf(path).then(setUrl), [path]);
  return url ? <img className="ja-p-figure" src={url} alt={name} loading="lazy" /> : null;
}

/** A time of day, with its date unless that is today. */
export function moment(seconds: number | null): string {
  if (!seconds) {
    return '';
  }
  const [then, now] = [new Date(seconds * 1000), new Date()];
  const year = then.getFullYear() === now.getFullYear() ? undefined : 'numeric';
  const isToday = then.toDateString() === now.toDateString();
  const day = isToday ? {} : ({ year, month: 'short', day: 'numeric' } as const);
  return then.toLocaleString([], { ...day, hour: 'numeric', minute: '2-digit' });
}
