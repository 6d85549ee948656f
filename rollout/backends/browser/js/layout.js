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

function measureVisible() {
  const seen = {};
  if (!document.documentElement) return seen;
  const view = viewOf(window);
  const clips = new Map();

  // The area left to an element by the ancestors that cut off their overflow.
  const clipAround = (element) => {
    const { position } = getComputedStyle(element);
    const outOfFlow = position === 'absolute' || position === 'fixed';
    const holder = outOfFlow && 'offsetParent' in element ? element.offsetParent :
      element.assignedSlot ?? element.parentElement ?? element.parentNode.host;
    if (!holder || holder === document.body || holder === document.documentElement) return view;
    if (!clips.has(holder)) {
      const { overflow, display } = getComputedStyle(holder);
      let clip = clipAround(holder);
      if (overflow !== 'visible' && display !== 'inline' && display !== 'contents') {
        const box = holder.getBoundingClientRect();
        const left = box.left + holder.clientLeft;
        const top = box.top + holder.clientTop;
        const [right, bottom] = [left + holder.clientWidth, top + holder.clientHeight];
        clip = overlap(clip, { left, top, right, bottom });
      }
      clips.set(holder, clip);
    }
    return clips.get(holder);
  };

  const labelled = new Map();
  const labelledButtons = new Set();
  const deservesLabel = (element, box) => {
    const invites = LABELLED_TAGS.has(element.localName) || element.onclick ||
      getComputedStyle(element).cursor === 'pointer';
    if (!invites || areaOf(box) < MIN_LABELLED_AREA) return false;
    const parent = element.parentElement;
    if (labelled.has(parent) && parent.matches('span[role]') && parent.children.length === 1) {
      return false;
    }
    for (let above = parent; above; above = above.parentElement) {
      if (labelledButtons.has(above)) return false;
    }
    return element.contains(elementAt(box.x + box.width / 2, box.y + box.height / 2));
  };

  elements.forEach((element, bid) => {
    const box = element.getBoundingClientRect();
    if (isEmpty(overlap(box, view)) || !element.getClientRects().length) return;
    const shown = overlap(box, clipAround(element));
    if (isEmpty(shown)) return;
    seen[bid] = [areaOf(box) ? Math.round(100 * areaOf(shown) / areaOf(box)) / 100 : 1, 0];
    if (!deservesLabel(element, box)) return;
    // The innermost element takes the label.
    for (let above = element.parentElement; above; above = above.parentElement) {
      labelled.delete(above);
    }
    labelled.set(element, bid);
    if (element.matches(BUTTONS)) labelledButtons.add(element);
  });
  labelled.forEach((bid) => { seen[bid][1] = 1; });
  return seen;
}
