/** A prompt or a magic's line is not Python: the editor wraps it, and colours its references. */
import { Range, Text } from '@codemirror/state';
import { Decoration, DecorationSet, EditorView } from '@codemirror/view';
import { EditorExtensionRegistry, IEditorExtensionFactory } from '@jupyterlab/codemirror';

const LINE_MAGIC = /^\s*%agent(_run|_show)?\s|^%%script\s+--name\b/;
const CELL_MAGIC = /^%%agent(\s|$)/;
const KINDS = 'file|dataset|script|analysis_node|container|workflow|report|db|var';
const SPECIAL = new RegExp(
  `^\\s*%%?(?:agent\\w*|script)\\b|(?<![\\w@])@(${KINDS}):("[^"]+"|'[^']+'|[^\\s"]*[^\\s".,;:!?)])`,
  'g'
);

const prose = Decoration.line({ class: 'ja-prompt' });
const magic = Decoration.mark({ class: 'ja-prompt-magic' });
const reference = Decoration.mark({ class: 'ja-prompt-reference' });

function decorate(cell: Text): DecorationSet {
  const whole = CELL_MAGIC.test(cell.line(1).text);
  const ranges: Range<Decoration>[] = [];
  let from = 0;
  for (const line of cell.iterLines()) {
    if (whole || LINE_MAGIC.test(line)) {
      ranges.push(prose.range(from));
      for (const { 0: text, 1: kind, index } of line.matchAll(SPECIAL)) {
        ranges.push((kind ? reference : magic).range(from + index, from + index + text.length));
      }
    }
    from += line.length + 1;
  }
  return Decoration.set(ranges, true);
}

export const promptsAsProse: IEditorExtensionFactory = {
  name: 'jupyter-agent:prompts',
  factory: ({ inline, model }) =>
    inline && (model.sharedModel as { cell_type?: string }).cell_type === 'code'
      ? EditorExtensionRegistry.createImmutableExtension(
          EditorView.decorations.compute(['doc'], state => decorate(state.doc))
        )
      : null
};
