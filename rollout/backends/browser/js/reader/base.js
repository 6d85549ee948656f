// The reader: it marks, measures and readies elements from an isolated world, which shares the
// page's document but none of its variables or built-ins. Python calls what its files add to `api`.

const api = {};
Object.defineProperty(window, NAME, { value: api });
const trace = (what) => window[`${NAME}_trace`]?.(what);

// A form's fields hide its properties of the same name, even here. So whatever may be a form is
// read as `dom.parentElement(element)`.
const dom = {};
for (const [owner, names] of [
  [Node, 'childNodes isConnected parentElement parentNode'],
  [Element, `assignedSlot checkVisibility clientHeight clientLeft clientTop clientWidth
    closest getAttribute getBoundingClientRect getClientRects hasAttribute localName matches
    querySelectorAll removeAttribute scrollHeight scrollIntoView scrollIntoViewIfNeeded scrollWidth
    setAttribute shadowRoot`],
  [HTMLElement, 'innerText isContentEditable offsetParent'],
]) {
  for (const name of names.split(/\s+/)) {
    const { get, value } = Object.getOwnPropertyDescriptor(owner.prototype, name);
    dom[name] = Function.prototype.call.bind(get ?? value);
  }
}

const isHtml = (node) => node instanceof HTMLElement;
const isEditable = (element) => isHtml(element) && dom.isContentEditable(element);
const isShown = (element) => dom.checkVisibility(element, { visibilityProperty: true });
const holdsDocument = (element) => element && dom.matches(element, 'iframe, frame, object, embed');

// Closed shadow roots by host. Only DevTools can find them.
const closedRoots = new WeakMap();
const shadowOf = (element) => dom.shadowRoot(element) ?? closedRoots.get(element);

// The slots of closed roots, which `assignedSlot` does not tell, as of the last marking.
let closedSlots = new Map();

// As it is drawn: through slots, and out of shadow roots.
function parentOf(node) {
  const slot = (node instanceof Element && dom.assignedSlot(node)) || closedSlots.get(node);
  const parent = slot ?? dom.parentNode(node);
  return parent instanceof ShadowRoot ? parent.host : parent instanceof Element ? parent : null;
}

function ancestor(element, test) {
  let each = element;
  while (each && !test(each)) each = parentOf(each);
  return each;
}
const closest = (element, selector) => ancestor(element, (each) => dom.matches(each, selector));
const holds = (outer, inner) => Boolean(ancestor(inner, (each) => each === outer));

function innermost(element, within) {
  for (let root; element instanceof Element && (root = shadowOf(element));) {
    const inner = within(root);
    if (!inner || inner === element) break;
    element = inner;
  }
  return element;
}
const focusedElement = () => innermost(document.activeElement, (root) => root.activeElement);
// The target of an event is hidden outside a closed shadow root.
const targetOf = (event) => innermost(event.composedPath()[0], (root) => root.activeElement);
const elementAt = (x, y) =>
  innermost(document.elementFromPoint(x, y), (root) => root.elementFromPoint(x, y));

function textOf(element, longest) {
  const named = ['aria-label', 'alt', 'title', 'placeholder'].map((x) => dom.getAttribute(element, x));
  const shown = isHtml(element) ? dom.innerText(element) : element.textContent;
  return ([shown, ...named].find((each) => each?.trim()) ?? '').slice(0, 10 * longest)
    .replace(/\s+/g, ' ').trim().slice(0, longest);
}
