import {
  codeIcon,
  folderIcon,
  markdownIcon,
  PanelWithToolbar,
  ReactWidget,
  SidePanel,
  UseSignal
} from '@jupyterlab/ui-components';
import { AccordionPanel, Widget } from '@lumino/widgets';
import * as React from 'react';

import { agentIcon } from '../icon';
import { Items } from './items';
import { IServices, Problem, Services } from './parts';
import { Requests } from './requests';
import { Runs } from './runs';
import { Turns } from './turns';

// Each section's title, content, and share of the height.
const SECTIONS: [string, () => JSX.Element, number][] = [
  ['Approvals', () => <Requests />, 1],
  ['Turns', () => <Turns />, 8],
  ['Runs', () => <Runs />, 5],
  ['Scripts', () => <Items kind="scripts" icon={codeIcon} />, 3],
  ['Datasets', () => <Items kind="datasets" icon={folderIcon} />, 2],
  ['Reports', () => <Items kind="reports" icon={markdownIcon} />, 2]
];
const SHARE_WHILE_WAITING = 48;

export class AgentPanel extends SidePanel {
  private waiting = false;

  constructor(private readonly services: IServices) {
    super();
    this.id = 'jupyter-agent-panel';
    this.title.icon = agentIcon;
    this.title.caption = 'Agent';
    this.addClass('ja-p');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', 'Agent');
    this.header.addWidget(this.view(() => <Heading />));
    for (const [title, render] of SECTIONS) {
      const section = new PanelWithToolbar();
      section.title.label = title;
      section.addClass('ja-p-section');
      section.addWidget(this.view(render));
      this.addWidget(section);
    }
    this.shareHeight();
    services.model.changed.connect(() => {
      if (this.waiting !== services.model.requests.length > 0) {
        this.waiting = !this.waiting;
        this.shareHeight();
      }
    }, this);
  }

  /** Put the keyboard on the first waiting request. */
  showRequests(): void {
    this.accordion.expand(0);
    void this.services.model.refresh().then(() =>
      requestAnimationFrame(() => {
        const first = '.ja-p-option input, .ja-p-answers :is(button, input)';
        this.node.querySelector<HTMLElement>(first)?.focus();
      })
    );
  }

  protected override onAfterShow(): void {
    this.services.model.watched = true;
    if (this.waiting) {
      this.shareHeight(); // a reload restores the heights from before the request
    }
    void this.services.model.refresh();
  }

  protected override onAfterHide(): void {
    this.services.model.watched = false;
  }

  private get accordion(): AccordionPanel {
    return this.content as AccordionPanel;
  }

  private shareHeight(): void {
    if (this.waiting) {
      this.accordion.expand(0);
    }
    const shares = SECTIONS.map(([, , share], index) =>
      this.widgets[index].isHidden ? 0 : index === 0 && this.waiting ? SHARE_WHILE_WAITING : share
    );
    this.accordion.setRelativeSizes(shares);
  }

  private view(render: () => JSX.Element): Widget {
    return ReactWidget.create(
      <Services.Provider value={this.services}>
        <UseSignal signal={this.services.model.changed}>{render}</UseSignal>
      </Services.Provider>
    );
  }
}

function Heading(): JSX.Element {
  const { overview, error } = React.useContext(Services).model;
  return (
    <>
      <h2 className="ja-p-heading" title={overview?.root}>
        Agent <span>{overview?.name}</span>
      </h2>
      <Problem text={error} />
    </>
  );
}
