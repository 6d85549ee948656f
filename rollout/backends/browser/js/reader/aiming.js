// Finds a point at which the mouse reaches an element, and sees to it that the press lands there.

const SHARES = [0.5, 0.25, 0.75, 0.1, 0.9];
const LINKS = 'a, button, [role="button"], [role="link"]';
const CUSTOM_CONTROLS =
  '[onclick], [role=button], [role=link], [role=checkbox], [role=switch], [role=menuitem]';

// A phone may show only a part of the viewport.
function viewBox() {
  const { offsetLeft: left, offsetTop: above, width, height } = visualViewport;
  const isPart = window === top && navigator.maxTouchPoints > 0;
  return isPart ? { left, top: above, right: left + width, bottom: above + height } :
    { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
}

function rectsOf(element) {
  const sized = (rects) => [...rects].filter((each) => each.width >= 1 && each.height >= 1);
  const own = sized(dom.getClientRects(element));
  if (own.length) return isShown(element) ? own : [];
  // It has no box of its own, as when its children float, but it is drawn through them.
  const contents = new Range();
  contents.selectNodeContents(element);
  return getComputedStyle(element).visibility === 'visible' ? sized(contents.getClientRects()) : [];
}

// The centre of each box in view comes first.
function* pointsOn(element) {
  const shown = rectsOf(element).map((each) => overlap(each, viewBox()))
    .filter((each) => !isEmpty(each) && areaOf(each) > 0).slice(0, 10);
  for (const down of SHARES) {
    for (const across of SHARES) {
      for (const { left, top, right, bottom } of shown) {
        yield [left + across * (right - left), top + down * (bottom - top)];
      }
    }
  }
}

// A small control inside a card or a label has an action of its own.
function isOtherControl(surface, hit, element) {
  const isLabel = surface instanceof HTMLLabelElement;
  const control = closest(hit, isLabel ? CONTROLS : `${CONTROLS}, ${CUSTOM_CONTROLS}`);
  if (!control || holds(control, surface) || control === element) return false;
  if (isLabel) return control !== surface.control;
  const [inner, outer] = [control, surface].map((each) => areaOf(dom.getBoundingClientRect(each)));
  return settings.full && inner < outer / 2;
}

// An icon that ignores the pointer is pressed through its button.
const reaches = (surface, hit) => holds(surface, hit) ||
  (Boolean(hit) && hit === closest(surface, LINKS));

function findPoint(element, surfaces) {
  let second = null;
  for (const surface of surfaces) {
    for (const point of pointsOn(surface)) {
      const hit = elementAt(...point);
      if (!reaches(surface, hit)) continue;
      if (!isOtherControl(surface, hit, element)) return { surface, point };
      if (surface === element) second ??= { surface, point };
    }
  }
  return second;
}

function coverOf(element) {
  const [point] = pointsOn(element);
  return point && elementAt(...point);
}

// A bar that stays in place, from under which the page can be scrolled.
function isBar(cover) {
  const fixed = ancestor(cover, (each) => /fixed|sticky/.test(getComputedStyle(each).position));
  return fixed && dom.getBoundingClientRect(fixed).height < innerHeight;
}

function reach(element) {
  // A styled checkbox is hidden, or lies under its label, which a person presses instead.
  const labels = element instanceof HTMLInputElement ? element.labels ?? [] : [];
  const surfaces = [element, ...labels].filter((each) => rectsOf(each).length);
  if (!surfaces.length) refuse(`${nameOf(element)} is not visible.`);
  const [first] = rectsOf(surfaces[0]);
  const isInView = window === top && areaOf(overlap(first, viewBox())) >= areaOf(first) - 0.01;
  const centre = [first.x + first.width / 2, first.y + first.height / 2];
  const isReady = isInView && !isEmpty(overlap(first, viewBox())) && reaches(surfaces[0], elementAt(...centre));
  for (const surface of surfaces) {
    if (!isReady) dom.scrollIntoViewIfNeeded(surface, true);
    let found = findPoint(element, surfaces);
    for (const block of found || !isBar(coverOf(surface)) ? [] : ['end', 'center', 'start']) {
      dom.scrollIntoView(surface, { block, inline: block, behavior: 'instant' });
      if ((found = findPoint(element, surfaces))) break;
    }
    if (found) return { ...found, mayHaveScrolled: !isReady };
  }
  checkNotInert(element);
  const cover = coverOf(surfaces[0]);
  if (!cover) refuse(`${nameOf(element)} is outside the viewport, and cannot be scrolled into it.`);
  if (holds(cover, element)) refuse(`${nameOf(element)} is cut off, or ignores the pointer.`);
  const dialog = closest(cover, 'dialog, [role="dialog"], [role="alertdialog"]');
  return refuse(`${nameOf(dialog ?? cover)} intercepts pointer events: it covers ${nameOf(element)}.`);
}

// Whatever is there: for a forced action, and for the end of a drag, which the dragged thing covers.
function reachBlindly(element) {
  if (!rectsOf(element).length) refuse(`${nameOf(element)} is not visible.`);
  dom.scrollIntoViewIfNeeded(element, true);
  const [point] = pointsOn(element);
  if (!point) refuse(`${nameOf(element)} is outside the viewport, and cannot be scrolled into it.`);
  return { point, mayHaveScrolled: true };
}

// An icon here is an element that takes its picture, and so its size, from a style sheet.
// A frame may hold one there.
api.isIconAt = (x, y) => {
  const hit = elementAt(x, y);
  const isPicture = (part) => getComputedStyle(hit, part).content.includes('url(');
  return Boolean(hit) && (holdsDocument(hit) || [null, '::before', '::after'].some(isPicture));
};

// The page can move between aiming and pressing. A press that misses for that reason is kept from
// the page, unless it lands in a frame, where it cannot be seen from here.
let aim = null;

offer('aim', (element, { presses, isBlind }) => {
  const list = element instanceof HTMLOptionElement && element.closest('select');
  if (presses && list && !rectsOf(element).length) return choose(list, [element]);
  if (presses && !isBlind) checkEnabled(element);
  const { surface, point, mayHaveScrolled } = isBlind ? reachBlindly(element) : reach(element);
  const isWatched = presses && surface && !holdsDocument(elementAt(...point));
  aim = isWatched ? { element, surface, point, missed: false, isOver: false } : null;
  return { point, box: boxOf(surface ?? element), mayHaveScrolled };
});

// From the coordinates of the frame that `holder` holds to this frame's.
offer('leaveFrame', (holder, { point, box }, isBlind) => {
  const outer = dom.getBoundingClientRect(holder);
  const { paddingLeft, paddingTop } = getComputedStyle(holder);
  const scale = outer.width / holder.offsetWidth || 1;
  const left = outer.left + scale * (holder.clientLeft + Number.parseFloat(paddingLeft));
  const top = outer.top + scale * (holder.clientTop + Number.parseFloat(paddingTop));
  const moved = ([x, y, ...size]) => [left + scale * x, top + scale * y, ...size.map((z) => scale * z)];
  const hit = point && !isBlind ? elementAt(...moved(point)) : holder;
  if (hit !== holder) {
    checkNotInert(holder);
    refuse(hit ? `${nameOf(hit)} intercepts pointer events: it covers the frame ${nameOf(holder)}.` :
      `The frame ${nameOf(holder)} is outside the viewport.`);
  }
  return { point: point && moved(point), box: moved(box) };
});

function hasLeft({ surface, point: [x, y] }) {
  const covers = (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
  return dom.isConnected(surface) && !rectsOf(surface).some(covers);
}

// Chromium chose the event's target before hovering last changed the layout, which it may have
// changed back since. From here, a target in a closed shadow root shows as that root's host.
function wasDiverted(event) {
  const [target] = event.composedPath();
  if (!(target instanceof Element)) return false;
  const isClosedHost = closedRoots.has(target) && holds(target, aim.surface);
  return !(reaches(aim.surface, target) || target === aim.element || isClosedHost);
}

function guardPress(event) {
  if (!aim || aim.isOver || !event.isTrusted) return;
  if (!aim.missed) {
    const hit = elementAt(...aim.point);
    const isThere = reaches(aim.surface, hit) || hit === aim.element;
    aim.missed = isThere ? wasDiverted(event) : hasLeft(aim);
    aim.isOver = !aim.missed;
    // One that hovering has replaced is pressed in its new form.
    if (aim.isOver && !isThere && hit && dom.isConnected(aim.surface)) aim.pressed = nameOf(hit);
  }
  if (!aim.missed) return;
  event.stopImmediatePropagation();
  // Cancelling it would also cancel the mousedown, whose own default moves the focus.
  if (event.type !== 'pointerdown') event.preventDefault();
}
for (const type of ['pointerdown', 'mousedown', 'pointerup', 'mouseup', 'click', 'dblclick',
  'auxclick', 'contextmenu']) listen(type, guardPress);

// `missed` if it should be aimed again; `pressed` names what came over the element and got the press.
api.outcomeOfPress = () => {
  const last = aim;
  aim = null;
  if (!last) return {};
  const isInFrame = !last.isOver && hasLeft(last) && holdsDocument(elementAt(...last.point));
  return { missed: Boolean(last.missed || isInFrame), pressed: last.pressed };
};

let dragStart = null;
listen('dragstart', (event) => { dragStart = event.isTrusted ? event : dragStart; });
// True if a native drag has begun since the last call.
api.takeDragStart = () => {
  const hasBegun = Boolean(dragStart) && !dragStart.defaultPrevented;
  dragStart = null;
  return hasBegun;
};
