import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { IOverview, IRequest, ISurvey, messageOf, Server } from './server';

const PAGE = { turns: 10, runs: 20 };

/** What the server knows of the project in view. Only requests are followed while the panel is shut. */
export class Model {
  readonly changed = new Signal<this, void>(this);
  requests: IRequest[] = [];
  /** Null until it is known, which is not the same as a project with nothing in it. */
  overview: IOverview | null = null;
  survey: ISurvey = { stale: {} };
  error = '';

  private readonly limits = { ...PAGE };
  // Finding what is stale reads every input, so it is done less often than the rest.
  private readonly surveys = new Poll({
    factory: () => this.loadSurvey(),
    frequency: { interval: 8000, backoff: false },
    standby: 'when-hidden'
  });
  private watched = false;
  private loads = 0;
  private shown = 0;
  private shownPath = '';

  /** `path` gives the notebook or folder in view, from the server's root folder. */
  constructor(
    readonly server: Server,
    readonly path: () => string
  ) {
    new Poll({
      factory: () => this.load(),
      frequency: { interval: 2000, backoff: true, max: 10_000 },
      standby: 'when-hidden'
    });
  }

  /** Say whether the panel is open. */
  watch(watched: boolean): void {
    this.watched = watched;
    void this.refresh();
    void this.surveys.refresh();
  }

  showMore(kind: keyof typeof PAGE): void {
    this.limits[kind] += 2 * PAGE[kind];
    void this.refresh();
  }

  async refresh(): Promise<void> {
    await this.load().catch(() => undefined);
  }

  private async load(): Promise<void> {
    const load = ++this.loads;
    const path = this.path();
    const [requests, overview] = await Promise.allSettled([
      this.server.requests(path),
      this.watched ? this.server.overview(path, this.limits) : null
    ]);
    if (load < this.shown) {
      return; // a later load has overtaken this one
    }
    const failure = [requests, overview].find(each => each.status === 'rejected');
    this.error = failure ? messageOf(failure.reason) : '';
    this.requests = requests.status === 'fulfilled' ? requests.value : this.requests;
    const before = this.overview;
    const kept = path === this.shownPath ? before : null;
    this.overview = (overview.status === 'fulfilled' ? overview.value : null) ?? kept;
    [this.shown, this.shownPath] = [load, path];
    if (before?.root !== this.overview?.root) {
      this.survey = { stale: {} };
    }
    if (runsIn(before) !== runsIn(this.overview)) {
      void this.surveys.refresh();
    }
    this.changed.emit();
    if (requests.status === 'rejected') {
      throw requests.reason; // so that the poll backs off
    }
  }

  private async loadSurvey(): Promise<void> {
    const path = this.path();
    const survey = this.watched && (await this.server.survey(path));
    if (survey && path === this.path()) {
      this.survey = survey;
      this.changed.emit();
    }
  }
}

function runsIn(overview: IOverview | null): string | undefined {
  return overview?.runs.map(run => `${run.run_id} ${run.status} ${run.latest}`).join();
}
