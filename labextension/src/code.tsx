import * as React from 'react';

import { IPreview } from './server';
import { Services } from './services';

// Pygments' names that CodeMirror knows by another.
const LANGUAGES: Record<string, string> = { bash: 'shell', md: 'markdown' };

// Longer code says how long it is, since a browser may show no scroll bar.
const FEW = 12;

export function Code({ title, text, language }: IPreview): JSX.Element {
  const { languages } = React.useContext(Services);
  const lines = text.trimEnd().split('\n').length;
  const node = React.useRef<HTMLPreElement>(null);
  React.useLayoutEffect(() => {
    const pre = node.current!;
    if (language === 'diff') {
      pre.replaceChildren(...text.split(/(?<=\n)/).map(diffLine));
      return;
    }
    pre.textContent = text;
    const known = languages.findByName(LANGUAGES[language] ?? language);
    const coloured = document.createElement('span');
    void languages.highlight(text, known, coloured).then(() => {
      // Plain is better than coloured code that is not quite what will run.
      if (coloured.textContent === text) {
        pre.replaceChildren(coloured);
      }
    });
  }, [text, language]);
  return (
    <figure>
      <figcaption>
        {[title, lines > FEW && `${lines} lines`].filter(Boolean).join(' · ')}
      </figcaption>
      <pre ref={node} />
    </figure>
  );
}

function diffLine(line: string): HTMLElement {
  const span = document.createElement('span');
  span.textContent = line;
  span.dataset.diff = line[0];
  return span;
}
