import { ISessionContext } from '@jupyterlab/apputils';
import { IRenderMime, IRenderMimeRegistry, MimeModel } from '@jupyterlab/rendermime';
import { Panel } from '@lumino/widgets';

import { Server } from './server';
import { listenForStop } from './stop';

export const LIVE_MIME = 'application/vnd.jupyter-agent.live.v1+json';
const WIDGET_MIME = 'application/vnd.jupyter.widget-view+json';

interface ILive {
  model_id: string;
  run_id?: string;
}

/**
 * An output that is a widget while its kernel has that widget, and its static HTML otherwise.
 * Other programs don't know the MIME type, so they show the HTML and never a dead widget.
 */
export class LiveOutput extends Panel implements IRenderMime.IRenderer {
  private live: ILive = { model_id: '' };
  private still?: IRenderMime.IRenderer;
  private widget?: { id: string; renderer: IRenderMime.IRenderer };
  // A kernel connection has no signal for a comm that opens or closes.
  private readonly timer = window.setInterval(() => void this.follow(), 500);

  constructor(
    private readonly rendermime: IRenderMimeRegistry,
    private readonly session: ISessionContext,
    server: Server
  ) {
    super();
    this.addClass('ja-live');
    listenForStop(this.node, () => this.live.run_id ?? '', server);
    this.node.addEventListener('keydown', event => {
      if (event.key === 'Escape') {
        this.node.closest<HTMLElement>('.jp-Cell')?.focus();
      }
    });
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.live = model.data[LIVE_MIME] as unknown as ILive;
    if (!this.still) {
      this.still = this.rendermime.createRenderer('text/html');
      this.addWidget(this.still);
    }
    await Promise.all([this.follow(), this.still.renderModel(model)]);
  }

  override dispose(): void {
    window.clearInterval(this.timer);
    super.dispose();
  }

  private async follow(): Promise<void> {
    const id = this.live.model_id;
    const alive = this.session.session?.kernel?.hasComm(id) ?? false;
    if (this.widget && !(alive && this.widget.id === id)) {
      this.widget.renderer.dispose();
      this.widget = undefined;
      this.still?.show();
    }
    if (!alive || this.widget || !this.rendermime.getFactory(WIDGET_MIME)) {
      return;
    }
    const renderer = this.rendermime.createRenderer(WIDGET_MIME);
    // Or the notebook would take Enter, the arrows and letters for its own commands.
    renderer.node.dataset.lmSuppressShortcuts = 'true';
    this.widget = { id, renderer };
    const data = { [WIDGET_MIME]: { version_major: 2, version_minor: 0, model_id: id } };
    await renderer.renderModel(new MimeModel({ trusted: true, data }));
    if (!renderer.isDisposed && !this.isDisposed) {
      this.still?.hide();
      this.addWidget(renderer);
    }
  }
}
