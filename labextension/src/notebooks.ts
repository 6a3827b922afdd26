/** What the extension does for each notebook: show live outputs, and act on its kernel's events. */
import { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

import { isInView } from './card';
import { Changes, find, isCode, readCells } from './cells';
import { Footers, isTyping } from './footers';
import { LIVE_MIME, LiveOutput } from './live';
import { Follower, updateNamed } from './outputs';
import { messageOf } from './server';
import { IServices } from './services';
import { connections } from './tab';
import { showTerminal } from './terminal';

const EVENT_MIME = 'application/vnd.jupyter-agent.event.v1+json';

/** What a kernel wants done, and waits to hear of. `asker` is the cell that is running. */
type Job = { ticket: string; asker: string } & (
  | { event: 'read'; detailed: string[] }
  | { event: 'edit'; id: string; before: string; after: string }
  | { event: 'insert'; id: string; type: string; source: string; below: string; undoable: boolean }
);

type News =
  | { event: 'request'; request_id: string }
  | { event: 'terminal'; root: string; template: string; title: string }
  | { event: 'answer'; asker: string; outputs: number }
  | { event: 'run'; asker: string; cells: string[] };

// The executions that have a follower: two views of a notebook share its cells.
const followed = new Set<string>();

export class Connection {
  private readonly footers: Footers;
  private terminals = Promise.resolve();
  private follower?: Follower;

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly panel: NotebookPanel,
    private readonly services: IServices
  ) {
    const { sessionContext, context, content } = panel;
    const { server } = services.model;
    const createRenderer = () => new LiveOutput(content.rendermime, sessionContext, server);
    content.rendermime.addFactory({ safe: false, mimeTypes: [LIVE_MIME], createRenderer }, 0);
    this.footers = new Footers(panel, services);
    sessionContext.kernelChanged.connect(() => this.introduce(), panel);
    context.pathChanged.connect(() => this.introduce(), panel);
    this.introduce();
    // From the kernel's messages and not the page: a cell that is out of view is not rendered.
    sessionContext.iopubMessage.connect((_, message) => this.receive(message), panel);
  }

  private introduce(): void {
    const kernel = this.panel.sessionContext.session?.kernel;
    if (kernel) {
      const { localPath } = this.panel.context;
      connections.set(kernel.clientId, localPath);
      this.services.model.server
        .introduce(kernel.clientId, localPath, kernel.id)
        .catch(console.warn);
    }
  }

  private receive(message: KernelMessage.IMessage): void {
    const parent = message.parent_header as KernelMessage.IHeader;
    if (this.follower && this.follower.execution === parent.msg_id) {
      this.follower.receive(message);
    }
    if (KernelMessage.isUpdateDisplayDataMsg(message)) {
      const event = message.content.data[EVENT_MIME] as unknown as Job | News | undefined;
      if (event) {
        this.act(event, parent).catch(error => Notification.error(messageOf(error)));
      } else {
        updateNamed(this.panel.content, message);
      }
    }
  }

  private async act(event: Job | News, parent: KernelMessage.IHeader): Promise<void> {
    const { model } = this.services;
    const isOurs = connections.get(parent.session) === this.panel.context.localPath;
    if (event.event === 'request') {
      if (event.request_id && isOurs) {
        await model.server.acknowledge(event.request_id).catch(console.warn);
      }
      await model.refresh();
    } else if (!isOurs) {
      return;
    } else if ('ticket' in event) {
      if (await model.server.claim(event.ticket)) {
        await model.server.reply(event.ticket, this.perform(event, parent.msg_id));
      }
    } else if (event.event === 'terminal') {
      const open = async (): Promise<void> => {
        const name = await model.server.terminal(event.root, event.template);
        await (name && showTerminal(this.app, this.panel, name, event.title));
      };
      // One at a time: a call asks when it starts and again when it ends.
      await (this.terminals = this.terminals.then(open, open));
    } else if (event.event === 'run') {
      this.footers.changesOf(event.asker, parent.msg_id).run(event.cells, this.panel);
    } else {
      this.showAnswer(event.asker, event.outputs, parent);
      await model.refresh();
    }
  }

  private perform(job: Job, execution: string): object {
    try {
      if (job.event === 'read') {
        return { cells: readCells(this.panel.content, job.detailed) };
      }
      const changes =
        job.event === 'edit' || job.undoable
          ? this.footers.changesOf(job.asker, execution)
          : new Changes(execution, this.panel.content);
      if (job.event === 'edit') {
        changes.edit(job.id, job.before, job.after);
      } else {
        changes.insert(job.id, job.type, job.source, job.below);
      }
      return {};
    } catch (error) {
      return { error: messageOf(error) };
    }
  }

  /** A turn has ended, and its cell is about to be laid out anew, with the answer at the top. */
  private showAnswer(asker: string, outputs: number, parent: KernelMessage.IHeader): void {
    const { content, sessionContext } = this.panel;
    const cell = find(content, asker);
    const isReloaded = parent.session !== sessionContext.session?.kernel?.clientId;
    const isLost = isCode(cell) && (isReloaded || cell.outputs.length < outputs);
    if (isLost && !followed.has(parent.msg_id)) {
      followed.add(parent.msg_id);
      this.follower = new Follower(parent.msg_id, cell, !isReloaded);
    }
    const widget = content.widgets.find(each => each.model === cell);
    if (widget && isInView(widget.node) && !isTyping(widget)) {
      window.setTimeout(() => widget.inputArea?.node.scrollIntoView({ block: 'nearest' }), 300);
    }
  }
}
