import * as React from 'react';

import { Empty, Fold, Outputs, Problem, Services } from './parts';

/** The last turns. A cell loses its output when the page is reloaded, and these stay. */
export function Turns(): JSX.Element {
  const turns = React.useContext(Services).model.overview?.turns ?? [];
  if (!turns.length) {
    return (
      <Empty>
        Ask with <code>%agent</code> in a notebook, and the answer is kept here too.
      </Empty>
    );
  }
  return (
    <ul className="ja-p-list">
      {turns.map((turn, index) => (
        <Fold
          key={turn.key}
          label={turn.prompt}
          status={turn.status}
          note={turn.status === 'done' ? '' : turn.status}
          startOpen={index === 0}
        >
          <div
            className="ja-p-answer"
            onClick={openElsewhere}
            dangerouslySetInnerHTML={{ __html: turn.html }}
          />
          <Problem text={turn.error} />
          <Outputs outputs={turn.outputs} />
        </Fold>
      ))}
    </ul>
  );
}

/** A link in an answer must not take the page away from JupyterLab. */
function openElsewhere(event: React.MouseEvent): void {
  (event.target as Element).closest('a')?.setAttribute('target', '_blank');
}
