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
const limitText = api.limitText = (on) => { limited = on; };

// True if it has refused the event.
function refuseLongText(event, source = event.clipboardData ?? event.dataTransfer) {
  if (!limited) return false;
  const target = targetOf(event);
  const field = (isEditable(target) && closest(target, EDITORS)) || target;
  const isPlain = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement;
  const text = event.data ?? source?.getData('text/plain') ?? '';
  const markup = (!isPlain && source?.getData('text/html')) || '';
  if (!event.isTrusted || text.length + markup.length < 2) return false;
  if (!isPlain && !isEditable(field)) return false;
  const [bytes, lines] = sizeOf(text);
  const [held, heldLines] = sizeOf(isPlain ? field.value : dom.innerText(field));
  const [replaced, replacedLines] = sizeOf(getSelection().toString());
  const added = Math.max(bytes, markup.length);
  const tooLong = added > SMALL_EDIT_BYTES && held - replaced + added > MAX_FIELD_BYTES;
  const tooManyLines = lines * (heldLines - replacedLines + lines) > MAX_LINES_SQUARED;
  if (!tooLong && !(tooManyLines && !(field instanceof HTMLInputElement))) return false;
  event.preventDefault();
  event.stopImmediatePropagation();
  trace('overflow');
  return true;
}
for (const name of ['beforeinput', 'paste']) listen(name, refuseLongText);
