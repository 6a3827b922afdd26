import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

/** An approval or a question that waits for a person. */
export interface IRequest {
  id: string;
  kind: 'approval' | 'question';
  summary: string;
  reason: string;
  isolation: string;
  operations: string[];
  previews: { title: string; text: string; language: string }[];
  grantable: boolean;
  options: string[];
  multiple: boolean;
  acknowledged: boolean;
}

export interface IAnswer {
  choice: 'approve' | 'allow' | 'deny' | 'reply';
  text?: string;
  selected?: string[];
}

/** A file or folder. It has no `path` if it is outside the server's root folder. */
export interface IPlace {
  name: string;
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
  seconds: number | null;
  outputs: IPlace[];
}

export interface ITurn {
  key: string;
  prompt: string;
  status: 'running' | 'done' | 'interrupted' | 'failed';
  error: string;
  /** Made by the server from the answer, with no images and none of the answer's own HTML. */
  html: string;
  outputs: IPlace[];
}

export interface IOverview {
  name: string;
  root: string;
  turns: ITurn[];
  runs: IRun[];
  scripts: IItem[];
  datasets: IItem[];
  reports: IItem[];
}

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

  answer(id: string, answer: IAnswer, path = ''): Promise<void> {
    return this.call('POST', `requests/${encodeURIComponent(id)}/answer`, { path }, answer);
  }

  async log(id: string, path: string): Promise<string> {
    const route = `runs/${encodeURIComponent(id)}/log`;
    return (await this.call<{ log: string }>('GET', route, { path })).log;
  }

  stop(id: string, path = ''): Promise<void> {
    return this.call('POST', `runs/${encodeURIComponent(id)}/stop`, { path });
  }

  overview(path: string): Promise<IOverview> {
    return this.call('GET', 'lab/overview', { path });
  }

  /** The reference to a file, for a notebook in this folder. */
  async reference(file: string, path: string): Promise<string> {
    const query = { file, path };
    return (await this.call<{ reference: string }>('GET', 'lab/reference', query)).reference;
  }

  /** Let kernels know that what this connection sends comes from a page with the extension. */
  introduce(clientId: string): Promise<void> {
    return this.call('PUT', `lab/browsers/${encodeURIComponent(clientId)}`);
  }

  /** The name of the Lab terminal that is attached to a persistent one; null if none is open. */
  async terminal(root: string, template: string): Promise<string | null> {
    const body = { root, template };
    return (await this.call<{ name: string | null }>('POST', 'lab/terminal', {}, body)).name;
  }

  private async call<T>(
    method: string,
    route: string,
    query: Record<string, string> = {},
    body?: object
  ): Promise<T> {
    // Polling must not keep an idle server from being shut down.
    const search = new URLSearchParams(
      method === 'GET' ? { ...query, no_track_activity: '1' } : query
    );
    const url = URLExt.join(this.settings.baseUrl, 'jupyter-agent/api', route);
    const response = await ServerConnection.makeRequest(
      `${url}?${search.toString()}`,
      { method, body: body && JSON.stringify(body) },
      this.settings
    );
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
