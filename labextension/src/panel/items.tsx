import { codeIcon, LabIcon, markdownIcon, tableRowsIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { IItem, ISurvey } from '../server';
import { Services } from '../services';
import { attempt } from '../workbench';
import { Empty, Files, Fold, More, StaleMark } from './parts';
import { showReport } from './report';

// More than this many get a filter, and are shown a part at a time.
const FEW = 12;

type Named = Omit<IItem, 'place'> & { description?: string };

interface IItems {
  items: IItem[];
}

export function Scripts({ items }: IItems): JSX.Element {
  const { workbench } = React.useContext(Services);
  const row = (item: IItem): JSX.Element => (
    <Row item={item} icon={codeIcon} open={() => workbench.open(item.place)} />
  );
  return <List kind="scripts" items={items} row={row} />;
}

export function Datasets({ items }: IItems): JSX.Element {
  const row = (item: IItem): JSX.Element => (
    <Fold label={item.id} action={<Insert item={item} />}>
      <Files of={{ dataset: item.id }} />
    </Fold>
  );
  return <List kind="datasets" items={items} row={row} />;
}

export function Reports({ items }: IItems): JSX.Element {
  const { model, workbench } = React.useContext(Services);
  const row = (item: IItem): JSX.Element => (
    <Row item={item} icon={markdownIcon} open={() => showReport(item, model, workbench)} />
  );
  return <List kind="reports" items={items} row={row} />;
}

export function Databases({ databases }: Required<Pick<ISurvey, 'databases'>>): JSX.Element {
  const { workbench } = React.useContext(Services);
  const row = (item: Named): JSX.Element => (
    <Row
      item={item}
      icon={tableRowsIcon}
      open={() => workbench.begin(`%agent_show ${item.reference}`)}
    />
  );
  return <List kind="databases" items={databases} row={row} />;
}

function List<T extends Named>(props: {
  kind: string;
  items: T[];
  row: (item: T) => JSX.Element;
}): JSX.Element {
  const { kind, items: all, row } = props;
  const [filter, setFilter] = React.useState('');
  const [limit, setLimit] = React.useState(FEW);
  if (!all.length) {
    return <Empty>No {kind} yet.</Empty>;
  }
  const wanted = all.length > FEW ? filter.trim().toLowerCase() : '';
  const items = all.filter(item => item.id.toLowerCase().includes(wanted));
  const rest = items.length - limit;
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
        {items.slice(0, limit).map(item => (
          <React.Fragment key={item.id}>{row(item)}</React.Fragment>
        ))}
      </ul>
      {rest > 0 && <More label={`${rest} more ${kind}`} show={() => setLimit(limit * 5)} />}
    </>
  );
}

function Row({
  item,
  icon,
  open
}: {
  item: Named;
  icon: LabIcon;
  open: () => unknown;
}): JSX.Element {
  const { model } = React.useContext(Services);
  return (
    <li className="ja-p-row">
      <button
        className="ja-p-main"
        title={item.description || `Open ${item.id}`}
        onClick={() => attempt('Cannot open this', open)}
      >
        <icon.react tag="span" className="ja-p-icon" />
        <span className="ja-p-label">{item.id}</span>
        <StaleMark reason={model.survey.stale[item.reference]} />
      </button>
      <Insert item={item} />
    </li>
  );
}

function Insert({ item: { reference } }: { item: Named }): JSX.Element {
  const { workbench } = React.useContext(Services);
  return (
    <button
      className="ja-p-tool"
      title={`Insert ${reference}`}
      aria-label={`Insert ${reference}`}
      onClick={() => attempt('Cannot insert this', () => workbench.insert(reference))}
    >
      @
    </button>
  );
}
