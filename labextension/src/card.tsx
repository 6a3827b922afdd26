/** An approval or a question, as it shows below its cell and in the panel. */
import { PathExt } from '@jupyterlab/coreutils';
import * as React from 'react';

import { Code } from './code';
import { IAnswer, IRequest } from './server';
import { Message, Problem, Services, useSending } from './services';

// How long a card must have stood still before it takes a click, in milliseconds.
const SETTLING = 600;
const SCROLLERS = '.jp-WindowedPanel-outer, .ja-p';

export function Card({ request }: { request: IRequest }): JSX.Element {
  const { model, workbench } = React.useContext(Services);
  const [start, busy, error] = useSending();
  const [text, setText] = React.useState('');
  const [selected, setSelected] = React.useState<string[]>([]);
  const group = React.useId();
  const answers = React.useRef<HTMLDivElement>(null);
  const [settled, isSettled] = useSettled(answers);
  const { origin, options, multiple, runnable } = request;
  const isQuestion = request.kind === 'question';

  const send = (choice: IAnswer['choice']): void => {
    const answer = { choice, text: choice === 'deny' && isQuestion ? '' : text.trim(), selected };
    start(async () => {
      await model.server.answer(request.id, answer, model.path());
      // Focus would be lost with the card; on its cell, the notebook's keys go on working.
      if (answers.current?.parentElement?.contains(document.activeElement)) {
        answers.current.closest<HTMLElement>('.jp-Cell')?.focus({ preventScroll: true });
      }
    });
  };
  const button = (choice: IAnswer['choice'], label: string, primary = false): JSX.Element => (
    <button
      className={`ja-button ${primary ? 'ja-primary' : ''}`}
      aria-disabled={busy || !settled}
      // `detail` counts the clicks in a row, and is 0 for a key.
      onClick={({ detail }) => !busy && (!detail || (detail < 2 && isSettled())) && send(choice)}
    >
      {label}
    </button>
  );
  const onEnter = (event: React.KeyboardEvent): void => {
    if (event.key === 'Enter' && !event.nativeEvent.isComposing && !busy) {
      send(isQuestion ? 'reply' : 'deny');
    }
  };
  // One answer is either an option or the person's own words.
  const toggle = (option: string): void => {
    const stays = (each: string): boolean => multiple && selected.includes(each);
    setSelected(options.filter(each => (each === option ? !selected.includes(each) : stays(each))));
    setText(multiple ? text : '');
  };
  const type = (words: string): void => {
    setText(words);
    setSelected(multiple ? selected : []);
  };
  const prompt = wordsFor(request);
  const inputs = request.previews.filter(preview => preview.language === 'inputs');
  const code = request.previews.filter(preview => !inputs.includes(preview));

  return (
    <section className="ja-card" aria-label={request.summary} data-request={request.id}>
      <header>
        <p className="ja-card-summary">
          {isQuestion ? <Message text={request.summary} /> : request.summary}
        </p>
        {origin && (
          <p className="ja-card-origin" title={`${origin.notebook}\n${origin.prompt}`}>
            <button className="ja-link" onClick={() => void workbench.showCell(origin)}>
              {PathExt.basename(origin.notebook)}
            </button>{' '}
            · {origin.prompt}
          </p>
        )}
        {code.length > 1 && (
          <p className="ja-card-remark">Below: {code.map(({ title }) => title).join(', ')}</p>
        )}
      </header>
      {code.length > 0 && (
        <div className="ja-card-code" tabIndex={0} role="group" aria-label="The code">
          {code.map((preview, index) => (
            <Code key={index} {...preview} />
          ))}
        </div>
      )}
      <div className="ja-card-facts">
        {inputs.map(({ title, text }, index) => (
          <dl key={index}>
            <dt>{title}</dt>
            <dd>{text}</dd>
          </dl>
        ))}
        {options.map((option, index) => (
          <label key={index} className="ja-option">
            <input
              type={multiple ? 'checkbox' : 'radio'}
              name={group}
              checked={selected.includes(option)}
              readOnly
              onClick={() => toggle(option)}
              onKeyDown={onEnter}
            />
            {option}
          </label>
        ))}
      </div>
      {!isQuestion && (
        <p className="ja-card-remark">
          {request.isolation} Asking because <Message text={request.reason} />.
        </p>
      )}
      <div className="ja-card-answers" ref={answers}>
        {!isQuestion &&
          button('approve', request.tool.endsWith('_cell') ? 'Accept' : 'Approve', true)}
        {runnable && button('run', 'Accept and run')}
        {request.grantable && (
          <span title={`From now on, the agent may ${request.allows} without asking.`}>
            {button('allow', 'Allow for this conversation')}
          </span>
        )}
        <div className="ja-card-words">
          <input
            type="text"
            placeholder={prompt}
            aria-label={prompt}
            value={text}
            onChange={event => type(event.target.value)}
            onKeyDown={onEnter}
          />
          {isQuestion && button('reply', 'Answer', true)}
          {button('deny', isQuestion ? 'Skip' : 'Deny')}
        </div>
      </div>
      <Problem text={error} />
    </section>
  );
}

function wordsFor({ kind, options, multiple }: IRequest): string {
  if (kind === 'approval') {
    return 'Reason to deny (optional)';
  }
  return !options.length ? 'Your answer' : multiple ? 'Anything to add' : 'Or your own answer';
}

/** Whether a node has lately appeared or moved, other than by scrolling: as state, and right now. */
function useSettled(node: React.RefObject<HTMLElement>): [boolean, () => boolean] {
  const [settled, setSettled] = React.useState(false);
  const last = React.useRef({ place: '', since: Infinity });
  const look = (): boolean => {
    const box = node.current?.checkVisibility() ? node.current.getBoundingClientRect() : null;
    const scrolled = node.current?.closest(SCROLLERS)?.scrollTop ?? 0;
    const place = box ? `${Math.round(box.left)} ${Math.round(box.top + scrolled)}` : '';
    if (place !== last.current.place) {
      last.current = { place, since: box ? performance.now() : Infinity };
    }
    const now = performance.now() - last.current.since > SETTLING;
    setSettled(now);
    return now;
  };
  React.useEffect(() => {
    const timer = window.setInterval(look, 100);
    return () => window.clearInterval(timer);
  }, []);
  return [settled, look];
}

/** The card of a request, if the person can see its buttons now. */
export function cardInView(id: string): HTMLElement | undefined {
  const cards = document.querySelectorAll<HTMLElement>(`.ja-card[data-request="${id}"]`);
  return [...cards].find(card => isInView(card.querySelector('.ja-card-answers')));
}

export function isInView(node: Element | null): boolean {
  // JupyterLab hides a tab in ways that leave what it holds with a size and a place.
  const box = node?.checkVisibility({ visibilityProperty: true }) && node.getBoundingClientRect();
  const frame = node?.closest(SCROLLERS)?.getBoundingClientRect();
  return !!box && !!frame && box.top < frame.bottom && box.bottom > frame.top;
}

export function focusCard(card: HTMLElement): void {
  card.querySelector<HTMLElement>('.ja-option input, .ja-card-answers :is(button, input)')?.focus();
}
