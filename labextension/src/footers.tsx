/**
 * What shows below a cell's outputs: a waiting card, Undo, and Fix. None of it is an output, so none
 * of it is saved, cleared, or lost in a reload.
 */
import { Cell, CodeCell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import { Throttler } from '@lumino/polling';
import { PanelLayout } from '@lumino/widgets';
import * as React from 'react';

import { Card, isInView } from './card';
import { Changes, hasFailed, isPrompt } from './cells';
import { IRequest } from './server';
import { IServices, Services } from './services';
import { isPython } from './workbench';

interface IContent {
  request?: IRequest;
  changes?: Changes;
  failed: boolean;
}

export class Footers {
  private readonly footers = new WeakMap<Cell, Footer>();
  private readonly changes = new Map<string, Changes>();

  constructor(
    private readonly panel: NotebookPanel,
    private readonly services: IServices
  ) {
    const throttler = new Throttler(() => this.update(), { limit: 100, edge: 'trailing' });
    const update = (): void => void throttler.invoke().catch(() => undefined);
    services.model.changed.connect(() => this.update(), panel);
    panel.context.model.contentChanged.connect(update, panel);
    // A card is as high as the notebook's view allows.
    const { node } = panel.content;
    const sizes = new ResizeObserver(() =>
      node.style.setProperty('--ja-view-height', `${node.clientHeight}px`)
    );
    sizes.observe(node);
    panel.disposed.connect(() => {
      sizes.disconnect();
      throttler.dispose();
    });
  }

  /** The changes that this execution of a cell has made. Those of an earlier one are forgotten. */
  changesOf(cell: string, execution: string): Changes {
    if (this.changes.get(cell)?.execution !== execution) {
      const changes = new Changes(execution, this.panel.content);
      changes.changed.connect(() => this.update());
      this.changes.set(cell, changes);
    }
    return this.changes.get(cell)!;
  }

  private update(): void {
    const kernel = this.panel.sessionContext.session?.kernel?.id;
    const requests = this.services.model.requests.filter(({ origin }) => origin?.kernel === kernel);
    for (const cell of this.panel.content.widgets) {
      if (cell instanceof CodeCell) {
        const changes = this.changes.get(cell.model.id);
        this.show(cell, {
          request: requests.find(({ origin }) => origin?.cell === cell.model.id),
          changes: changes?.count ? changes : undefined,
          failed: hasFailed(cell) && !isPrompt(cell.model) && isPython(this.panel)
        });
      }
    }
  }

  private show(cell: CodeCell, content: IContent): void {
    if (!this.footers.has(cell) && Object.values(content).some(Boolean)) {
      const footer = new Footer(this.panel, cell, this.services);
      this.footers.set(cell, footer);
      // Until a cell has come into view, it has only a placeholder.
      void cell.ready.then(() => (cell.layout as PanelLayout | null)?.addWidget(footer));
    }
    this.footers.get(cell)?.display(content);
  }
}

class Footer extends ReactWidget {
  private content: IContent = { failed: false };

  constructor(
    private readonly panel: NotebookPanel,
    private readonly cell: CodeCell,
    private readonly services: IServices
  ) {
    super();
    this.addClass('ja-footer');
    // Or the notebook would take Enter, the arrows and letters for its own commands.
    this.node.dataset.lmSuppressShortcuts = 'true';
    this.node.addEventListener('keydown', event => {
      if (event.key === 'Escape') {
        cell.node.focus();
      }
    });
  }

  display(content: IContent): void {
    const [before, now] = [this.content.request?.id, content.request?.id];
    // For a person who is watching this cell, the view follows a card that comes or goes.
    if (before !== now && isInView(this.cell.node) && !isTyping(this.cell)) {
      window.setTimeout(() => this.node.scrollIntoView({ block: 'nearest' }), 150);
    }
    this.content = content;
    this.update();
  }

  override render(): JSX.Element {
    const { request, changes, failed } = this.content;
    const fix = (): void => this.services.workbench.askAboutCell(this.panel, this.cell, 'fix');
    return (
      <Services.Provider value={this.services}>
        {changes && <Undo changes={changes} />}
        {request && <Card key={request.id} request={request} />}
        {failed && (
          <div className="ja-footer-line">
            <button className="ja-button" onClick={fix}>
              Fix with agent
            </button>
          </div>
        )}
      </Services.Provider>
    );
  }
}

function Undo({ changes }: { changes: Changes }): JSX.Element {
  const cells = (count: number): string => `${count} ${count === 1 ? 'cell' : 'cells'}`;
  const { undone, count } = changes;
  return (
    <div className="ja-footer-line" role="status">
      {!undone ? (
        <>
          The agent changed {cells(count)}.
          <button className="ja-button" onClick={() => changes.undo()}>
            Undo
          </button>
        </>
      ) : undone.left ? (
        `Undone, except for ${cells(undone.left)} that you have edited since.`
      ) : (
        'The changes are undone. Variables that their code set are still in the kernel.'
      )}
    </div>
  );
}

/** Whether the person is writing in another cell, which must then stay where it is. */
export function isTyping(other: Cell): boolean {
  const editor = document.activeElement?.closest('.cm-content');
  return !!editor?.textContent && !other.node.contains(editor);
}
