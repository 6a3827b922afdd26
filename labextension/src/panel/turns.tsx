import * as React from 'react';

import { IOverview, ITurn } from '../server';
import { Problem, Services } from '../services';
import { attempt } from '../workbench';
import { Empty, Files, Fold, moment, More, Warning } from './parts';

export function Turns({ overview }: { overview: IOverview }): JSX.Element {
  const { model } = React.useContext(Services);
  if (!overview.turns.length) {
    return (
      <Empty>
        Ask with <code>%agent</code> in a notebook, and the answer is kept here too.
      </Empty>
    );
  }
  return (
    <>
      <ul className="ja-p-list">
        {overview.turns.map((turn, index) => (
          <Turn key={turn.key} turn={turn} startOpen={index === 0} />
        ))}
      </ul>
      {overview.more_turns && <More label="Earlier turns" show={() => model.showMore('turns')} />}
    </>
  );
}

function Turn({ turn, startOpen }: { turn: ITurn; startOpen: boolean }): JSX.Element {
  const { model, workbench } = React.useContext(Services);
  const stale = Object.entries(turn.nodes)
    .map(([node, latest]) =>
      latest ? model.survey.stale[`@analysis_node:${node}`] : `\`${node}\` has run again since`
    )
    .find(Boolean);
  const notebook = turn.cell && turn.notebook?.path;
  const show = (run: boolean): void =>
    attempt('Cannot go to this cell', () =>
      workbench.showCell({ notebook: notebook || '', cell: turn.cell }, { run })
    );
  const resume = (): void =>
    attempt('Cannot resume', () => workbench.begin(`%agent --resume=${turn.key} `));
  return (
    <Fold
      label={turn.prompt}
      status={turn.status}
      notes={[turn.status === 'done' ? '' : turn.status, moment(turn.time), turn.notebook?.name]}
      stale={stale}
      startOpen={startOpen}
    >
      {stale && <Warning text={`This answer may be out of date: ${stale}.`} />}
      {turn.warnings.map((text, index) => (
        <Warning key={index} text={text} />
      ))}
      <div
        className="ja-p-answer"
        onClick={openElsewhere}
        dangerouslySetInnerHTML={{ __html: turn.html }}
      />
      <Problem text={turn.error} />
      <Files of={{ turn: turn.key }} version={turn.status} />
      <div className="ja-p-actions">
        {notebook && (
          <button className="ja-button" onClick={() => show(!!stale)}>
            {stale ? 'Run its cell again' : 'Show its cell'}
          </button>
        )}
        {turn.status !== 'running' && (
          <button
            className="ja-button"
            title="Continue this conversation in a new cell of the notebook in use"
            onClick={resume}
          >
            Resume
          </button>
        )}
      </div>
    </Fold>
  );
}

/** A link in an answer must not take the page away from JupyterLab. */
function openElsewhere(event: React.MouseEvent): void {
  (event.target as Element).closest('a')?.setAttribute('target', '_blank');
}
