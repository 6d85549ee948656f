// What Chromium would draw for an element outside the page: pickers, suggestions and tooltips.
// Python draws them, and is told here when to look.

const MOST_SUGGESTIONS = 512;
let picking = null;
let suggesting = null;

function notePopup(event) {
  const input = targetOf(event);
  if (!(input instanceof HTMLInputElement)) return;
  const asks = event.isTrusted && (event.type !== 'keydown' || event.key === 'ArrowDown');
  if (asks && input.list && takesText(input) && !input.readOnly) suggesting = input;
  if (input === suggesting || input.type in SET_INPUTS) trace('popup');
}
for (const name of ['click', 'keydown', 'input']) listen(name, notePopup);
api.endSuggesting = () => { suggesting = null; };

// A field's picker closes when the field loses its box.
function closeNativePicker(field) {
  const hiding = field.animate({ display: ['none', 'none'] }, 1000);
  boxOf(field);
  hiding.cancel();
  boxOf(field);  // or it would lose the focus too
}

function suggestionsFor({ list, value }) {
  const matches = (text) => text.toLowerCase().includes(value.trim().toLowerCase());
  return [...list?.options ?? []]
    .filter((each) => each.value && !each.disabled && (matches(each.value) || matches(each.label)))
    .slice(0, MOST_SUGGESTIONS)
    .map((each) => [each.value, [...new Set([each.value, each.label])].join('   ')]);
}

api.popup = () => {
  if (suggesting && suggesting === focusedElement()) {
    picking = suggesting;
    return { box: boxOf(picking), options: suggestionsFor(picking) };
  }
  suggesting = null;
  findRoots();
  const field = roots.map((root) => root.querySelector('input:open, select:open')).find(Boolean);
  if (!field || getComputedStyle(field).appearance === 'base-select') return undefined;
  picking = field;
  const box = boxOf(field);
  closeNativePicker(field);
  if (field instanceof HTMLSelectElement) {
    const options = [...field.options].filter((each) => !each.matches(':disabled, [hidden]'));
    return { box, options: options.map((each) => [each.value, each.label]), isList: true };
  }
  const { type, value, min, max } = field;
  return type in SET_INPUTS ? { box, field: { type, value, min, max } } : undefined;
};

api.isPicking = () => Boolean(picking?.checkVisibility());

api.pick = (value) => {
  picking.value = value;
  announceChange(picking);
};

api.tooltip = () => {
  // A bare :hover matches only links in quirks mode.
  const hovered = (root) => [...root.querySelectorAll(':not(:not(:hover))')].at(-1);
  const titleOf = (each) => (each instanceof SVGElement ?
    each.querySelector(':scope > title')?.textContent : dom.getAttribute(each, 'title'));
  const element = innermost(hovered(document), hovered);
  const titled = !holdsDocument(element) && ancestor(element, (each) => typeof titleOf(each) === 'string');
  return (titled && titleOf(titled).trim().slice(0, 1000).toWellFormed()) || undefined;
};
