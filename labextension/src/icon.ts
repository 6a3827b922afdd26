import { LabIcon } from '@jupyterlab/ui-components';

/** A speech bubble that holds a bar chart. Lab's themes colour the class `jp-icon3`. */
export const agentIcon = new LabIcon({
  name: 'jupyter-agent:agent',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161" fill-rule="evenodd"
      d="M4 3h16a2 2 0 0 1 2 2v11a2 2 0 0 1-2 2H10l-5 4v-4H4a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2z
         M6.5 11v4H9v-4zM10.75 6v9h2.5V6zM15 8.5V15h2.5V8.5z"/>
  </svg>`
});
