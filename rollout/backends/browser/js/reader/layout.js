// How much of each element is in view, and which ones a set-of-marks overlay should label.
// Worked out from boxes, since an IntersectionObserver would have to wait for a painted frame.

const LABELLED_TAGS = new Set(
  ['a', 'button', 'iframe', 'input', 'li', 'option', 'select', 'td', 'textarea', 'video']);
const BUTTONS = 'button, a, input[type="button"], div[role="button"]';
const MIN_LABELLED_AREA = 20;

const overlap = (a, b) => ({
  left: Math.max(a.left, b.left),
  top: Math.max(a.top, b.top),
  right: Math.min(a.right, b.right),
  bottom: Math.min(a.bottom, b.bottom),
});
const isEmpty = (box) => box.right < box.left || box.bottom < box.top;
const areaOf = (box) => (box.right - box.left) * (box.bottom - box.top);

// The part of this frame that the tab shows. Across origins only the frame's own size is known.
function viewOf(frame) {
  const { documentElement, body, compatMode } = frame.document;
  const root = (compatMode === 'BackCompat' && body) || documentElement;
  const view = { left: 0, top: 0, right: root.clientWidth, bottom: root.clientHeight };
  const holder = frame.frameElement;
  if (!holder) return view;
  const outer = viewOf(frame.parent);
  const box = holder.getBoundingClientRect();
  const x = box.left + holder.clientLeft;
  const y = box.top + holder.clientTop;
  return overlap(view, {
    left: outer.left - x, top: outer.top - y, right: outer.right - x, bottom: outer.bottom - y,
  });
}

// Gives a function for the area left to an element by the ancestors that cut off their overflow.
function clipper() {
  const view = document.documentElement && viewOf(window);
  const clips = new Map();
  return function clipAround(element) {
    const { position } = getComputedStyle(element);
    const outOfFlow = position === 'absolute' || position === 'fixed';
    const holder = outOfFlow && isHtml(element) ? dom.offsetParent(element) : parentOf(element);
    if (!holder || holder === document.body || holder === document.documentElement) return view;
    if (!clips.has(holder)) {
      const { overflow, display } = getComputedStyle(holder);
      let clip = clipAround(holder);
      if (overflow !== 'visible' && display !== 'inline' && display !== 'contents') {
        const box = dom.getBoundingClientRect(holder);
        const left = box.left + dom.clientLeft(holder);
        const top = box.top + dom.clientTop(holder);
        const [right, bottom] = [left + dom.clientWidth(holder), top + dom.clientHeight(holder)];
        clip = overlap(clip, { left, top, right, bottom });
      }
      clips.set(holder, clip);
    }
    return clips.get(holder);
  };
}

// `handlers` has the bids of the elements that listen for clicks, which cannot be seen from here.
api.measureVisible = (handlers) => {
  const listening = new Set(handlers);
  const seen = {};
  if (!document.documentElement) return seen;
  const [view, clipAround] = [viewOf(window), clipper()];
  const labelled = new Map();
  const labelledButtons = new Set();
  const deservesLabel = (element, box) => {
    const { cursor } = getComputedStyle(element);
    const invites = LABELLED_TAGS.has(dom.localName(element)) || listening.has(bids.get(element))
      || (cursor === 'pointer' && (isHtml(element) || isStandard(element)))
      || (settings.full && dom.matches(element, EDITORS));
    if (!invites || areaOf(box) < MIN_LABELLED_AREA) return false;
    const parent = dom.parentElement(element);
    if (labelled.has(parent) && dom.matches(parent, 'span[role]') && parent.children.length === 1) {
      return false;
    }
    for (let above = parent; above; above = dom.parentElement(above)) {
      if (labelledButtons.has(above)) return false;
    }
    return holds(element, elementAt(box.x + box.width / 2, box.y + box.height / 2));
  };

  elements.forEach((element, bid) => {
    const box = dom.getBoundingClientRect(element);
    if (isEmpty(overlap(box, view)) || !dom.getClientRects(element).length) return;
    const shown = overlap(box, clipAround(element));
    if (isEmpty(shown)) return;
    seen[bid] = [areaOf(box) ? Math.round(100 * areaOf(shown) / areaOf(box)) / 100 : 1, 0];
    if (!deservesLabel(element, box)) return;
    // The innermost element takes the label.
    for (let above = dom.parentElement(element); above; above = dom.parentElement(above)) {
      labelled.delete(above);
    }
    labelled.set(element, bid);
    if (dom.matches(element, BUTTONS)) labelledButtons.add(element);
  });
  labelled.forEach((bid) => { seen[bid][1] = 1; });
  return seen;
};
