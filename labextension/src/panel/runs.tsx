import { stopIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { IRun, messageOf } from '../server';
import { Empty, Fold, Outputs, Problem, Services, useSending } from './parts';

export function Runs(): JSX.Element {
  const runs = React.useContext(Services).model.overview?.runs ?? [];
  if (!runs.length) {
    return <Empty>No runs yet.</Empty>;
  }
  return (
    <ul className="ja-p-list">
      {runs.map(run => (
        <Run key={run.run_id} run={run} />
      ))}
    </ul>
  );
}

function Run({ run }: { run: IRun }): JSX.Element {
  const { model } = React.useContext(Services);
  const [start, busy, error] = useSending();
  const going = run.status === 'queued' || run.status === 'running';
  const stop = (
    <button
      className="ja-p-tool"
      title="Stop"
      aria-label={`Stop ${run.analysis_node_id}`}
      disabled={busy}
      onClick={() => start(() => model.server.stop(run.run_id, model.path()))}
    >
      <stopIcon.react tag="span" className="ja-p-icon" />
    </button>
  );
  return (
    <Fold
      label={run.analysis_node_id}
      status={run.status}
      note={run.seconds === null ? run.status : `${run.status} · ${duration(run.seconds)}`}
      action={going && stop}
      startOpen={error !== ''}
    >
      <Problem text={error || run.cause} />
      <Log run={run} />
      <Outputs outputs={run.outputs} />
    </Fold>
  );
}

function Log({ run }: { run: IRun }): JSX.Element {
  const { model } = React.useContext(Services);
  const [log, setLog] = React.useState<string>();
  const node = React.useRef<HTMLPreElement>(null);
  const following = React.useRef(true);
  // A run's time changes with each poll until it ends, and so the log is read again.
  React.useEffect(() => {
    model.server.log(run.run_id, model.path()).then(setLog, error => setLog(messageOf(error)));
  }, [run.status, run.seconds]);
  React.useLayoutEffect(() => {
    if (following.current) {
      node.current?.scrollTo(0, node.current.scrollHeight);
    }
  }, [log]);
  if (!log) {
    return <p className="ja-p-quiet">{log === undefined ? 'Loading…' : 'The log is empty.'}</p>;
  }
  return (
    <pre
      ref={node}
      className="ja-p-log"
      tabIndex={0}
      aria-label="The end of the log"
      onScroll={({ currentTarget: pre }) => {
        following.current = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 8;
      }}
    >
      {asDrawn(log)}
    </pre>
  );
}

/** A log as a terminal would leave it: no colour codes, and a progress bar drawn once. */
function asDrawn(log: string): string {
  const lines = log.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, '').split(/\r?\n/);
  return lines.map(line => line.split('\r').filter(Boolean).pop() ?? '').join('\n');
}

function duration(seconds: number): string {
  const whole = Math.floor(seconds);
  if (whole < 60) {
    return `${whole < 10 ? seconds.toFixed(1) : whole} s`;
  }
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
