import { refreshIcon, stopIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { IOverview, IRun, messageOf } from '../server';
import { Problem, Services, useSending } from '../services';
import { Empty, Files, Fold, moment, More, Warning } from './parts';

export function Runs({ overview }: { overview: IOverview }): JSX.Element {
  const { model } = React.useContext(Services);
  if (!overview.runs.length) {
    return <Empty>No runs yet.</Empty>;
  }
  return (
    <>
      <ul className="ja-p-list">
        {overview.runs.map(run => (
          <Run key={run.run_id} run={run} />
        ))}
      </ul>
      {overview.more_runs && <More label="Earlier runs" show={() => model.showMore('runs')} />}
    </>
  );
}

function Run({ run }: { run: IRun }): JSX.Element {
  const { model } = React.useContext(Services);
  const [start, busy, error] = useSending();
  const node = run.analysis_node_id;
  const going = run.status === 'queued' || run.status === 'running';
  const stale = run.latest && !going ? model.survey.stale[`@analysis_node:${node}`] : undefined;
  const [label, icon, send] = going
    ? [`Stop ${node}`, stopIcon, () => model.server.stop(run.run_id, model.path())]
    : [`Run ${node} again`, refreshIcon, () => model.server.runAgain(node, model.path())];
  const action = (
    <button
      className="ja-p-tool"
      title={label}
      aria-label={label}
      disabled={busy}
      onClick={() => start(send)}
    >
      <icon.react tag="span" className="ja-p-icon" />
    </button>
  );
  return (
    <Fold
      label={node}
      status={run.status}
      notes={[run.status === 'success' ? '' : run.status, moment(run.time), run.notebook?.name]}
      stale={stale}
      action={(going || stale) && action}
      startOpen={error !== ''}
    >
      {stale && <Warning text={`Stale: ${stale}.`} />}
      <Problem text={error || run.cause} />
      {run.seconds !== null && (
        <p className="ja-p-quiet">
          {going ? 'Running for' : 'Took'} {duration(run.seconds)}
        </p>
      )}
      <Log run={run} />
      <Files of={{ run: run.run_id }} version={run.status} />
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
