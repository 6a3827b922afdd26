import { ReactWidget } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Card } from '../card';
import { agentIcon } from '../icon';
import { IServices, Problem, Services } from '../services';
import { Databases, Datasets, Reports, Scripts } from './items';
import { Empty } from './parts';
import { Runs } from './runs';
import { Turns } from './turns';

export class AgentPanel extends ReactWidget {
  private readonly seen = new Set<string>();

  constructor(private readonly services: IServices) {
    super();
    this.id = 'jupyter-agent-panel';
    this.title.icon = agentIcon;
    this.title.caption = 'Agent';
    this.addClass('ja-p');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', 'Agent');
    services.model.changed.connect(() => {
      for (const { id } of services.model.requests.filter(({ id }) => !this.seen.has(id))) {
        this.seen.add(id);
        this.node.scrollTop = 0;
      }
      this.update();
    });
  }

  override render(): JSX.Element {
    const { overview, survey, requests, error } = this.services.model;
    return (
      <Services.Provider value={this.services}>
        <h2 className="ja-p-heading" title={overview?.root}>
          Agent <span>{overview?.name}</span>
        </h2>
        <Problem text={error && overview ? `${error} What is below may be out of date.` : error} />
        <div className="ja-p-requests" data-several={requests.length > 1}>
          {requests.map(request => (
            <Card key={request.id} request={request} />
          ))}
        </div>
        {overview ? (
          <React.Fragment key={overview.root}>
            <Section title="Turns">
              <Turns overview={overview} />
            </Section>
            <Section title="Runs">
              <Runs overview={overview} />
            </Section>
            <Section title="Scripts">
              <Scripts items={overview.scripts} />
            </Section>
            <Section title="Datasets">
              <Datasets items={overview.datasets} />
            </Section>
            {!!survey.databases?.length && (
              <Section title="Databases">
                <Databases databases={survey.databases} />
              </Section>
            )}
            <Section title="Reports">
              <Reports items={overview.reports} />
            </Section>
          </React.Fragment>
        ) : (
          !error && <Empty>Loading…</Empty>
        )}
      </Services.Provider>
    );
  }

  protected override onAfterShow(): void {
    this.services.model.watch(true);
  }

  protected override onAfterHide(): void {
    this.services.model.watch(false);
  }
}

function Section({ title, children }: React.PropsWithChildren<{ title: string }>): JSX.Element {
  return (
    <details className="ja-p-section" open>
      <summary>{title}</summary>
      {children}
    </details>
  );
}
