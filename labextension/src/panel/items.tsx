import { LabIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Empty, Services } from './parts';

// More than this many get a filter, and only this many of its matches are drawn.
const FEW = 12;
const MANY = 200;

interface IItemsProps {
  kind: 'scripts' | 'datasets' | 'reports';
  icon: LabIcon;
}

export function Items({ kind, icon }: IItemsProps): JSX.Element {
  const { model, workbench } = React.useContext(Services);
  const [filter, setFilter] = React.useState('');
  const all = model.overview?.[kind] ?? [];
  if (!all.length) {
    return <Empty>No {kind} yet.</Empty>;
  }
  const wanted = all.length > FEW ? filter.trim().toLowerCase() : '';
  const items = all.filter(item => item.id.toLowerCase().includes(wanted));
  return (
    <>
      {all.length > FEW && (
        <input
          type="search"
          className="ja-p-filter"
          placeholder={`Filter ${kind}`}
          aria-label={`Filter ${kind}`}
          value={filter}
          onChange={event => setFilter(event.target.value)}
        />
      )}
      <ul className="ja-p-list">
        {items.slice(0, MANY).map(({ id, reference, place }) => (
          <li key={id} className="ja-p-row">
            <button
              className="ja-p-main"
              title={`Open ${place.path ?? place.name}`}
              onClick={() => void workbench.open(place)}
            >
              <icon.react tag="span" className="ja-p-icon" />
              <span className="ja-p-label">{id}</span>
            </button>
            <button
              className="ja-p-tool"
              title={`Insert ${reference}`}
              aria-label={`Insert ${reference}`}
              onClick={() => workbench.insert(reference)}
            >
              @
            </button>
          </li>
        ))}
      </ul>
      {items.length > MANY && <Empty>And {items.length - MANY} more.</Empty>}
    </>
  );
}
