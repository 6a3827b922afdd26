import { IDisposable } from '@lumino/disposable';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { IOverview, IRequest, messageOf, Server } from './server';

/** What the server knows of the project in view. Only requests are followed while the panel is shut. */
export class Model implements IDisposable {
  readonly changed = new Signal<this, void>(this);
  requests: IRequest[] = [];
  overview: IOverview | null = null;
  error = '';
  /** Whether the panel is open. */
  watched = false;

  private readonly poll = new Poll({
    name: 'jupyter-agent',
    factory: () => this.load(),
    frequency: { interval: 2000, backoff: true, max: 30_000 },
    standby: 'when-hidden'
  });
  private loads = 0;
  private shown = 0;

  /** `path` gives the notebook or folder in view, from the server's root folder. */
  constructor(
    readonly server: Server,
    readonly path: () => string
  ) {}

  get isDisposed(): boolean {
    return this.poll.isDisposed;
  }

  dispose(): void {
    this.poll.dispose();
    Signal.clearData(this);
  }

  async refresh(): Promise<void> {
    await this.load().catch(() => undefined);
  }

  private async load(): Promise<void> {
    const load = ++this.loads;
    const path = this.path();
    const [requests, overview] = await Promise.allSettled([
      this.server.requests(path),
      this.watched ? this.server.overview(path) : null
    ]);
    if (load < this.shown) {
      return; // a later load has overtaken this one
    }
    this.shown = load;
    const failure = [requests, overview].find(each => each.status === 'rejected');
    this.error = failure ? messageOf(failure.reason) : '';
    this.requests = requests.status === 'fulfilled' ? requests.value : this.requests;
    this.overview = overview.status === 'fulfilled' ? (overview.value ?? this.overview) : null;
    this.changed.emit();
    if (requests.status === 'rejected') {
      throw requests.reason; // so that the poll backs off
    }
  }
}
