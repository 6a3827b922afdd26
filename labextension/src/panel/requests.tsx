import * as React from 'react';

import { IAnswer, IRequest } from '../server';
import { Empty, Problem, Services, useSending } from './parts';

// Pygments' names that CodeMirror knows by another.
const LANGUAGES: Record<string, string> = { bash: 'shell', md: 'markdown' };

export function Requests(): JSX.Element {
  const { requests } = React.useContext(Services).model;
  if (!requests.length) {
    return <Empty>Nothing is waiting for you.</Empty>;
  }
  return (
    <>
      {requests.map(request => (
        <Request key={request.id} request={request} />
      ))}
    </>
  );
}

function Request({ request }: { request: IRequest }): JSX.Element {
  const { model } = React.useContext(Services);
  const [start, busy, error] = useSending();
  const [text, setText] = React.useState('');
  const [selected, setSelected] = React.useState<string[]>([]);
  const isQuestion = request.kind === 'question';
  const send = (choice: IAnswer['choice']): void =>
    start(() =>
      model.server.answer(request.id, { choice, text: text.trim(), selected }, model.path())
    );
  const button = (choice: IAnswer['choice'], label: string, look = ''): JSX.Element => (
    <button className={`ja-p-button ${look}`} disabled={busy} onClick={() => send(choice)}>
      {label}
    </button>
  );
  const toggle = (option: string): void =>
    setSelected(
      request.options.filter(each =>
        each === option ? !selected.includes(each) : request.multiple && selected.includes(each)
      )
    );
  const prompt = !isQuestion
    ? 'Reason to deny (optional)'
    : request.options.length
      ? 'Or your own answer'
      : 'Your answer';

  return (
    <section className="ja-p-request" aria-label={request.summary}>
      <p className="ja-p-summary">{request.summary}</p>
      {request.previews.map((preview, index) => (
        <Code key={index} {...preview} />
      ))}
      {request.isolation && <p className="ja-p-quiet">{request.isolation}</p>}
      {request.reason && (
        <p className="ja-p-quiet">Asking because {request.reason.replaceAll('`', '')}.</p>
      )}
      {request.options.map((option, index) => (
        <label key={index} className="ja-p-option">
          <input
            type={request.multiple ? 'checkbox' : 'radio'}
            name={request.id}
            checked={selected.includes(option)}
            onChange={() => toggle(option)}
          />
          {option}
        </label>
      ))}
      <div className="ja-p-answers">
        {!isQuestion && button('approve', 'Approve', 'ja-p-primary')}
        {request.grantable && button('allow', 'Allow for this conversation')}
        <div className="ja-p-words">
          <input
            type="text"
            placeholder={prompt}
            aria-label={prompt}
            value={text}
            onChange={event => setText(event.target.value)}
            onKeyDown={event => {
              if (event.key === 'Enter' && !event.nativeEvent.isComposing && !busy) {
                send(isQuestion ? 'reply' : 'deny');
              }
            }}
          />
          {isQuestion && button('reply', 'Answer', 'ja-p-primary')}
          {button('deny', isQuestion ? 'Skip' : 'Deny')}
        </div>
        <Problem text={error} />
      </div>
    </section>
  );
}

function Code({ title, text, language }: IRequest['previews'][number]): JSX.Element {
  const { languages } = React.useContext(Services);
  const node = React.useRef<HTMLPreElement>(null);
  React.useEffect(() => {
    const pre = node.current!;
    pre.textContent = text;
    if (language === 'diff') {
      pre.replaceChildren(...text.split(/(?<=\n)/).map(diffLine));
      return;
    }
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
    <figure className="ja-p-code">
      <figcaption>{title}</figcaption>
      <pre ref={node} tabIndex={0} />
    </figure>
  );
}

function diffLine(line: string): HTMLElement {
  const span = document.createElement('span');
  span.textContent = line;
  span.dataset.diff = /^(\+\+\+|---) /.test(line) ? '@' : line[0];
  return span;
}
