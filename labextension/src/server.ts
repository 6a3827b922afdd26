import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

export interface IPreview {
  title: string;
  text: string;
  language: string;
}

/** An approval or a question that waits for a person. */
export interface IRequest {
  id: string;
  kind: 'approval' | 'question';
  origin: { notebook: string; kernel: string; cell: string; prompt: string } | null;
  summary: string;
  tool: string;
  reason: string;
  isolation: string;
  previews: IPreview[];
  grantable: boolean;
  /** What a grant would let the agent do, in words. */
  allows: string;
  runnable: boolean;
  options: string[];
  multiple: boolean;
  acknowledged: boolean;
}

export interface IAnswer {
  choice: 'approve' | 'allow' | 'run' | 'deny' | 'reply';
  text?: string;
  selected?: string[];
}

/** A file or folder. It has no `path` if it is outside the server's root folder. */
export interface IPlace {
  name: string;
  file_id: string;
  path: string | null;
  is_folder: boolean;
}

export interface IItem {
  id: string;
  reference: string;
  place: IPlace;
}

export interface IRun {
  run_id: string;
  analysis_node_id: string;
  status: 'queued' | 'running' | 'success' | 'failed' | 'cancelled';
  cause: string;
  /** In seconds since the epoch. */
  time: number;
  seconds: number | null;
  notebook: IPlace | null;
  /** Whether it is the run that its node shows. */
  latest: boolean;
}

export interface ITurn {
  key: string;
  prompt: string;
  status: 'running' | 'done' | 'interrupted' | 'failed';
  error: string;
  time: number | null;
  notebook: IPlace | null;
  cell: string;
  warnings: string[];
  /** Made by the server from the answer, with no images and none of the answer's own HTML. */
  html: string;
  /** The nodes that its answer rests on, each with whether its run is still the latest. */
  nodes: Record<string, boolean>;
}

export interface IOverview {
  name: string;
  root: string;
  turns: ITurn[];
  more_turns: boolean;
  runs: IRun[];
  more_runs: boolean;
  scripts: IItem[];
  datasets: IItem[];
  reports: IItem[];
}

/** What takes a search of the project to find. */
export interface ISurvey {
  /** Why each thing is stale, by its reference. */
  stale: Record<string, string>;
  databases?: { id: string; reference: string; description: string }[];
}

export interface IReport {
  title: string;
  /** The whole page, as it is exported. */
  html: string;
  text: { path: string | null };
}

/** Whose files are meant. */
export type Holder = { run: string } | { turn: string } | { dataset: string };

type Query = Record<string, string | number>;

/** The routes of the server extension. A `path` is any file or folder of the project meant. */
export class Server {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  async requests(path: string): Promise<IRequest[]> {
    const { requests } = await this.call<{ requests: IRequest[] }>('GET', 'requests', { path });
    // The others are being asked through `input()`, which an answer from here would not end.
    return requests.filter(request => request.acknowledged);
  }

  acknowledge(id: string): Promise<void> {
    return this.call('POST', `requests/${encodeURIComponent(id)}/acknowledge`);
  }

  answer(id: string, answer: IAnswer, path: string): Promise<void> {
    return this.call('POST', `requests/${encodeURIComponent(id)}/answer`, { path }, answer);
  }

  async log(id: string, path: string): Promise<string> {
    const route = `runs/${encodeURIComponent(id)}/log`;
    return (await this.call<{ log: string }>('GET', route, { path })).log;
  }

  stop(id: string, path = ''): Promise<void> {
    return this.call('POST', `runs/${encodeURIComponent(id)}/stop`, { path });
  }

  overview(path: string, limits: { turns: number; runs: number }): Promise<IOverview> {
    return this.call('GET', 'lab/overview', { path, ...limits });
  }

  survey(path: string): Promise<ISurvey> {
    return this.call('GET', 'lab/survey', { path });
  }

  report(id: string, path: string): Promise<IReport> {
    return this.call('GET', 'lab/report', { path, report_id: id });
  }

  export(
    reference: string,
    format: string,
    path: string
  ): Promise<IPlace & { warnings: string[] }> {
    return this.call('POST', 'lab/export', { path }, { reference, format });
  }

  runAgain(node: string, path: string): Promise<void> {
    return this.call('POST', 'lab/run', { path, node });
  }

  files(holder: Holder, limit: number, path: string): Promise<{ files: IPlace[]; total: number }> {
    return this.call('GET', 'lab/files', { path, limit, ...holder });
  }

  /** The first rows of a table, as HTML; null for any other file. */
  async preview(fileId: string, path: string): Promise<string | null> {
    const query = { path, file_id: fileId };
    return (await this.call<{ html: string | null }>('GET', 'lab/preview', query)).html;
  }

  /** The reference to a file, for a notebook in this folder. */
  async reference(file: string, path: string): Promise<string> {
    const query = { file, path };
    return (await this.call<{ reference: string }>('GET', 'lab/reference', query)).reference;
  }

  /** Let kernels know that what this connection sends comes from a page with the extension. */
  introduce(clientId: string, notebook: string, kernel: string): Promise<void> {
    return this.call('PUT', `lab/browsers/${encodeURIComponent(clientId)}`, { notebook, kernel });
  }

  /** Take a kernel's job. False if another view has taken it, or the kernel has given up. */
  async claim(ticket: string): Promise<boolean> {
    const route = `lab/tickets/${encodeURIComponent(ticket)}`;
    return (await this.call<{ claimed: boolean }>('POST', route)).claimed;
  }

  reply(ticket: string, reply: object): Promise<void> {
    return this.call('PUT', `lab/tickets/${encodeURIComponent(ticket)}`, {}, reply);
  }

  /** The name of the Lab terminal that is attached to a persistent one; null if none is open. */
  async terminal(root: string, template: string): Promise<string | null> {
    const body = { root, template };
    return (await this.call<{ name: string | null }>('POST', 'lab/terminal', {}, body)).name;
  }

  private async call<T>(method: string, route: string, query: Query = {}, body?: object) {
    // Polling must not keep an idle server from being shut down.
    const all = method === 'GET' ? { ...query, no_track_activity: 1 } : query;
    const search = new URLSearchParams(Object.entries(all).map(([k, v]) => [k, String(v)]));
    const url = URLExt.join(this.settings.baseUrl, 'jupyter-agent/api', route);
    const response = await ServerConnection.makeRequest(
      `${url}?${search.toString()}`,
      { method, body: body && JSON.stringify(body) },
      this.settings
    ).catch(() => {
      throw new Error('The Jupyter server cannot be reached.');
    });
    const data = (await response.json().catch(() => ({}))) as { error?: string; hint?: string };
    if (!response.ok || data.error) {
      const otherwise =
        response.status === 404
          ? 'The server extension of jupyter-agent is not running. Restart JupyterLab.'
          : `The server answered ${response.status}.`;
      throw new Error(`${data.error ?? otherwise} ${data.hint ?? ''}`.trim());
    }
    return data as T;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
