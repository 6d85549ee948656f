// Gives elements their bids, and readies them for a plain click or fill.

const STANDARD_TAGS = new Set((
  'a abbr acronym address applet area article aside audio b base basefont bdi bdo big blockquote ' +
  'body br button canvas caption center cite code col colgroup data datalist dd del details dfn ' +
  'dialog dir div dl dt em embed fieldset figcaption figure font footer form frame frameset h1 h2 ' +
  'h3 h4 h5 h6 head header hgroup hr html i iframe img input ins kbd label legend li link main ' +
  'map mark menu meta meter nav noframes noscript object ol optgroup option output p param ' +
  'picture pre progress q rp rt ruby s samp script search section select small source span strike ' +
  'strong style sub summary sup svg table tbody td template textarea tfoot th thead time title tr ' +
  'track tt u ul var video wbr').split(' '));
const TEXT_INPUTS = new Set(['text', 'search', 'email', 'password', 'tel', 'url']);

const issued = new Set();
let elements = new Map();  // bid -> element, in document order
let elementCount = 0;
let frameCount = 0;

// a to z, then aA, aB and so on.
function frameLetters(index) {
  let letters = '';
  for (let rest = index + 1; rest > 0; rest = Math.floor((rest - 1) / 26)) {
    letters = String.fromCharCode(65 + (rest - 1) % 26) + letters;
  }
  return letters[0].toLowerCase() + letters.slice(1);
}

function eachElement(root, visit) {
  for (const element of root.querySelectorAll('*')) {
    visit(element);
    if (element.shadowRoot) {
      roots.push(element.shadowRoot);
      eachElement(element.shadowRoot, visit);
    }
  }
}

function focusedElement() {
  let element = document.activeElement;
  while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

api.title = () => document.title;

api.mark = (prefix, markAll, withLayout) => {
  const before = elements;
  let changed = false;
  elements = new Map();
  roots = [document];
  eachElement(document, (element) => {
    const tag = element.localName;
    if (!markAll && !STANDARD_TAGS.has(tag)) return;
    let bid = element.getAttribute('bid');
    // A copy of an element carries its bid along; the first in the document keeps it.
    if (!issued.has(bid) || elements.has(bid)) {
      const holdsFrame = tag === 'iframe' || tag === 'frame';
      bid = prefix + (holdsFrame ? frameLetters(frameCount++) : elementCount++);
      issued.add(bid);
      element.setAttribute('bid', bid);
      // Any ARIA attribute keeps an element in the accessibility tree, as BrowserGym's do.
      element.setAttribute('aria-rollout', '');
    }
    changed ||= before.get(bid) !== element;
    elements.set(bid, element);
  });
  api.beginStep();
  return {
    changed,
    title: document.title,
    focused: focusedElement()?.getAttribute('bid') ?? '',
    view: [innerWidth, innerHeight, devicePixelRatio],
    seen: withLayout ? measureVisible() : null,
  };
};

const boxAsList = (box) => [box.x, box.y, box.width, box.height];
const isDisabled = (element) =>
  element.matches(':disabled') || element.closest('[aria-disabled="true"], [inert]');

// The element's first box, if it is shown and enabled.
function usableBox(element) {
  if (!element?.isConnected || !element.checkVisibility({ visibilityProperty: true })) return null;
  if (isDisabled(element)) return null;
  const box = element.getClientRects()[0];
  return box && box.width >= 1 && box.height >= 1 ? box : null;
}

function elementAt(x, y) {
  let element = document.elementFromPoint(x, y);
  while (element?.shadowRoot) {
    const inner = element.shadowRoot.elementFromPoint(x, y);
    if (!inner || inner === element) break;
    element = inner;
  }
  return element;
}

// The page can move between aiming and pressing. A press that misses for that reason is kept from
// the page, unless it lands in a frame, where it cannot be seen from here.
let aim = null;

const holdsDocument = (element) => element?.matches('iframe, frame, object, embed');

function hasLeft({ element, x, y }) {
  const covers = (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
  return element.isConnected && ![...element.getClientRects()].some(covers);
}

function guardPress(event) {
  if (!aim || !event.isTrusted) return;
  aim.missed ||= !event.composedPath().includes(aim.element) && hasLeft(aim);
  if (!aim.missed) {
    aim = null;
    return;
  }
  event.stopImmediatePropagation();
  // Cancelling it would also cancel the mousedown, whose own default moves the focus.
  if (event.type !== 'pointerdown') event.preventDefault();
}

if (window === top) {
  for (const type of ['pointerdown', 'mousedown', 'pointerup', 'mouseup', 'click']) {
    listen(type, guardPress);
  }
}

api.clickMissed = () => {
  const last = aim;
  aim = null;
  return last && (last.missed || (hasLeft(last) && holdsDocument(elementAt(last.x, last.y))));
};

api.clickPoint = (bid) => {
  const element = elements.get(bid);
  const box = usableBox(element);
  if (!box || box.left < 0 || box.top < 0 || box.right > innerWidth || box.bottom > innerHeight) {
    return null;
  }
  const moving = document.getAnimations().some(
    (each) => each.playState === 'running' && each.effect.target?.contains(element));
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  const hit = elementAt(x, y);
  if (moving || !element.contains(hit) || holdsDocument(hit)) return null;
  aim = { element, x, y, missed: false };
  return boxAsList(box);
};

api.selectField = (bid) => {
  const field = elements.get(bid);
  const takesText = field?.localName === 'textarea' ||
    (field?.localName === 'input' && TEXT_INPUTS.has(field.type));
  if (!takesText || field.readOnly || !usableBox(field)) return null;
  field.select();
  field.focus();
  return boxAsList(field.getBoundingClientRect());
};

api.visibleText = () => {
  if (!innerWidth || !innerHeight) return '';
  const texts = [document.body?.innerText ?? document.documentElement?.textContent ?? ''];
  for (const root of roots) {
    if (root !== document) {
      for (const child of root.childNodes) {
        if (child.nodeType === Node.TEXT_NODE) texts.push(child.data);
        else if (child.checkVisibility?.()) texts.push(child.innerText);
      }
    }
    // innerText lists every option of a closed drop-down, of which only the chosen one shows.
    for (const list of root.querySelectorAll('select:not([multiple], [size])')) {
      const [all, chosen] = [list.innerText, list.selectedOptions[0]?.label ?? ''];
      const at = all && list.checkVisibility() ? texts.findIndex((x) => x?.includes(all)) : -1;
      if (at >= 0) texts[at] = texts[at].replace(all, () => chosen);
    }
    for (const field of root.querySelectorAll('textarea, input')) {
      const shown = field.localName === 'textarea' ||
        !['password', 'checkbox', 'radio'].includes(field.type);
      if (shown && field.checkVisibility()) texts.push(field.value);
    }
  }
  return texts.filter((text) => text?.trim()).join('\n');
};

// Only where Playwright would choose the same: the first option that is at all alike is exact.
api.chooseOption = (bid, wanted) => {
  const list = elements.get(bid);
  if (list?.localName !== 'select' || !usableBox(list)) return null;
  const bare = (text) => text.replace(/[\s\u200b\u00ad]/g, '');
  const option = [...list.options].find((x) => x.value === wanted || bare(x.label) === bare(wanted));
  if (![option?.value, option?.label].includes(wanted) || isDisabled(option)) return null;
  const box = list.getBoundingClientRect();
  list.selectedIndex = option.index;
  for (const name of ['input', 'change']) {
    list.dispatchEvent(new Event(name, { bubbles: true, composed: name === 'input' }));
  }
  return boxAsList(box);
};
