// Gives elements their bids.

const STANDARD_TAGS = new Set((
  'a abbr acronym address applet area article aside audio b base basefont bdi bdo big blockquote ' +
  'body br button canvas caption center cite code col colgroup data datalist dd del details dfn ' +
  'dialog dir div dl dt em embed fieldset figcaption figure font footer form frame frameset h1 h2 ' +
  'h3 h4 h5 h6 head header hgroup hr html i iframe img input ins kbd label legend li link main ' +
  'map mark menu meta meter nav noframes noscript object ol optgroup option output p param ' +
  'picture pre progress q rp rt ruby s samp script search section select small source span strike ' +
  'strong style sub summary sup svg table tbody td template textarea tfoot th thead time title tr ' +
  'track tt u ul var video wbr').split(' '));
// What BrowserGym leaves unmarked is numbered apart, so that its own numbers stay as they are.
const FIRST_EXTRA = 100000;
const FIRST_EXTRA_FRAME = 1000;
// Any ARIA attribute keeps an element in the accessibility tree, as BrowserGym's do. This one also
// tells a `bid` of ours from one that the page has for its own ends.
const KEEPER = 'aria-rollout';
// For this many new elements, a snapshot tells their ids more cheaply than listing them does.
const FEWEST_IN_BULK = 60;
const EDITORS = '[contenteditable]:not([contenteditable="false" i])';

const bids = new WeakMap();
const issued = new Set();
const framePrefixes = new WeakMap();
const counts = { element: 0, frame: 0, extraElement: FIRST_EXTRA, extraFrame: FIRST_EXTRA_FRAME };
// As of the last marking: bid -> element in document order, and the document with its shadow roots,
// which is null if that marking was skipped.
let elements = new Map();
let roots = [document];
let settings = {};
// The elements whose DevTools ids Python has.
let described = new WeakSet();

// a to z, then aA, aB and so on.
function frameLetters(index) {
  let letters = '';
  for (let rest = index + 1; rest > 0; rest = Math.floor((rest - 1) / 26)) {
    letters = String.fromCharCode(65 + (rest - 1) % 26) + letters;
  }
  return letters[0].toLowerCase() + letters.slice(1);
}

function eachElement(root, visit, isClosed = false) {
  for (const element of root.querySelectorAll('*')) {
    visit(element, isClosed);
    if (isClosed && element instanceof HTMLSlotElement) {
      for (const node of element.assignedNodes()) closedSlots.set(node, element);
    }
    const inner = shadowOf(element);
    if (inner) {
      roots.push(inner);
      eachElement(inner, visit, isClosed || inner.mode === 'closed');
    }
  }
}

function newBid(holdsFrame, isExtra) {
  const series = holdsFrame ? ['frame', 'extraFrame'] : ['element', 'extraElement'];
  let bid;
  do {
    const index = counts[series[+isExtra]]++;
    bid = settings.prefix + (holdsFrame ? frameLetters(index) : index);
  } while (issued.has(bid));
  issued.add(bid);
  return bid;
}

const isFrame = (element) => element instanceof HTMLIFrameElement || element instanceof HTMLFrameElement;
const isStandard = (element) => settings.markAll || STANDARD_TAGS.has(dom.localName(element));

// BrowserGym's rule: a copy of an element carries its bid along, and the first in the document keeps it.
function markBasic(element) {
  if (!isStandard(element)) return;
  let bid = dom.getAttribute(element, 'bid');
  if (!issued.has(bid) || elements.has(bid)) {
    bid = newBid(isFrame(element), false);
    dom.setAttribute(element, 'bid', bid);
    dom.setAttribute(element, KEEPER, '');
  }
  if (bids.get(element) !== bid) described.delete(element);
  bids.set(element, bid);
  elements.set(bid, element);
}

function markFull(element, isClosed, before) {
  let bid = bids.get(element);
  if (!bid) {
    // By BrowserGym's rule, a copy that replaces its original would take no new number.
    const copied = dom.getAttribute(element, KEEPER);
    const replaces = issued.has(copied) && !(before.has(copied) && dom.isConnected(before.get(copied)));
    bid = newBid(isFrame(element), isClosed || replaces || !isStandard(element));
    bids.set(element, bid);
  }
  elements.set(bid, element);
}

// Editors would save our attributes with the text, or rebuild each element that gets one.
function editedElements() {
  const hosts = roots.flatMap((root) => [...root.querySelectorAll(EDITORS)]);
  if (document.designMode === 'on' && document.body) hosts.push(document.body);
  return new Set(hosts.flatMap((host) => [...dom.querySelectorAll(host, '*')]));
}

function writeAttributes() {
  const edited = editedElements();
  elements.forEach((element, bid) => {
    const [held, keeper] = [dom.getAttribute(element, 'bid'), dom.getAttribute(element, KEEPER)];
    if (edited.has(element)) {
      if (keeper !== bid) return;
      if (held === bid) dom.removeAttribute(element, 'bid');
      dom.removeAttribute(element, KEEPER);
    } else if (isHtml(element) || isStandard(element) || keeper !== null) {
      if (held !== bid && (held === null || held === keeper)) dom.setAttribute(element, 'bid', bid);
      if (keeper !== bid) dom.setAttribute(element, KEEPER, bid);
    }
  });
}

function prefixOf(holder) {
  if (isFrame(holder)) return bids.get(holder);
  if (!framePrefixes.has(holder)) framePrefixes.set(holder, newBid(true, true));
  return framePrefixes.get(holder);
}

api.title = () => document.title;
api.addClosedRoot = (root) => { closedRoots.set(root.host, root); };

const windowReport = () => ({ title: document.title, view: [innerWidth, innerHeight, devicePixelRatio] });

function beginStep() {
  limitText(true);
  endClosedList();
  aim = null;  // of a press that was refused after it had been aimed
}

api.skipMarking = () => {
  beginStep();
  roots = null;
  return windowReport();
};

function findRoots() {
  roots = [document];
  eachElement(document, () => {});
}

// Gives a report, followed by the nodes that it lists, for DevTools to tell their ids.
api.mark = (given) => {
  const before = elements;
  [settings, elements, roots, closedSlots] = [given, new Map(), [document], new Map()];
  if (settings.afresh) described = new WeakSet();
  beginStep();
  eachElement(document, settings.full ? (each, isClosed) => markFull(each, isClosed, before) : markBasic);
  if (settings.full) writeAttributes();

  const part = settings.viewport ? inViewport() : null;
  const nodes = new Set(part?.nodes);
  const holders = {};
  elements.forEach((element, bid) => {
    if (part && !settings.layout && !part.nodes.has(element)) return;
    if (settings.full ? holdsDocument(element) : isFrame(element)) holders[bid] = prefixOf(element);
    if (holders[bid] || (settings.ids && !described.has(element))) nodes.add(element);
  });
  nodes.forEach((node) => described.add(node));
  const isPlain = settings.full && !part && roots.length === 1 && !Object.keys(holders).length;
  const inBulk = settings.bulk && isPlain && nodes.size > Math.max(FEWEST_IN_BULK, elements.size / 2);
  if (inBulk) nodes.clear();
  const report = {
    bulk: inBulk ? [...elements.keys()] : null,
    bids: Array.from(nodes, (node) => bids.get(node) ?? null),
    holders,
    ...windowReport(),
    focused: bids.get(focusedElement()) ?? '',
    traits: settings.full && settings.tree ? findTraits(part?.nodes) : null,
    containers: [document.documentElement, document.body].map((each) => bids.get(each)),
    part: part && { ...part, nodes: part.nodes.size },
  };
  return [JSON.stringify(report, (_, x) => (typeof x === 'string' ? x.toWellFormed() : x)), ...nodes];
};
