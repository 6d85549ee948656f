// Refuses text that would keep the page busy for longer than a step. Chromium's time to insert it
// grows with the square of the lines, and copying and pasting can double a field at each go.
const MAX_FIELD_BYTES = 100000;
const MAX_LINES_SQUARED = 1000 * 1000;
// A field that the page itself made longer than that can still be edited.
const SMALL_EDIT_BYTES = 100;

const encoder = new TextEncoder();
const sizeOf = (text) => [encoder.encode(text).length, text.split('\n').length];

// Only from the first observation on, so that a task's `setup` may fill in whatever it likes.
let limited = false;
api.limitText = (on) => { limited = on; };
watch(api, 'mark', () => api.limitText(true));

function limitText(event) {
  if (!limited) return;
  const source = event.clipboardData ?? event.dataTransfer;
  const field = event.composedPath()[0];
  const isPlain = typeof field.value === 'string';
  const text = event.data ?? source?.getData('text/plain') ?? '';
  const markup = (!isPlain && source?.getData('text/html')) || '';
  if (!event.isTrusted || text.length + markup.length < 2) return;
  let host = field;
  while (host.parentElement?.isContentEditable) host = host.parentElement;
  if (!isPlain && !host.isContentEditable) return;
  const [bytes, lines] = sizeOf(text);
  const [held, heldLines] = sizeOf(isPlain ? field.value : host.innerText);
  const [replaced, replacedLines] = sizeOf(getSelection().toString());
  const added = Math.max(bytes, markup.length);
  const tooLong = added > SMALL_EDIT_BYTES && held - replaced + added > MAX_FIELD_BYTES;
  const tooManyLines = lines * (heldLines - replacedLines + lines) > MAX_LINES_SQUARED;
  if (tooLong || (tooManyLines && field.localName !== 'input')) {
    event.preventDefault();
    event.stopImmediatePropagation();
    window.__rolloutTrace?.('overflow');
  }
}
for (const name of ['beforeinput', 'paste']) listen(name, limitText);
