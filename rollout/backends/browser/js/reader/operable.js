// Finds what a person could operate although the accessibility tree does not say so.

const CONTROLS = 'a[href], button, input, select, textarea, summary';
const DRAGGING_CURSOR = /^(grab|move|all-scroll)$|-resize$/;
const SCROLLING = ['auto', 'scroll'];
const UNLISTED_ROLES = { a: 'link', button: 'button', select: 'combobox', textarea: 'textbox' };

function isScrollable(element, { overflowX, overflowY }) {
  return (SCROLLING.includes(overflowY) && dom.scrollHeight(element) > dom.clientHeight(element) + 1)
    || (SCROLLING.includes(overflowX) && dom.scrollWidth(element) > dom.clientWidth(element) + 1);
}

// Of a rule such as `.menu:hover > ul`, the part that is hovered.
const HOVERED = /^([^,]*?):hover[^\s>+~,]*[\s>+~]+[^\s>+~]/;
const REVEALING = ['display', 'visibility', 'max-height'];
const hoverSelectors = new WeakMap();  // style sheet -> { count, selectors }

function revealingSelectors(rules) {
  return [...rules].flatMap((rule) => {
    if (!(rule instanceof CSSStyleRule)) return rule.cssRules ? revealingSelectors(rule.cssRules) : [];
    const { selectorText: text } = rule;
    if (!text.includes(':hover') || !REVEALING.some((x) => rule.style.getPropertyValue(x))) return [];
    return text.split(',').map((each) => HOVERED.exec(each.trim())?.[1]).filter(Boolean);
  });
}

// The elements that a style sheet opens a menu for.
function hoverMenus() {
  const found = new Set();
  for (const root of roots) {
    for (const sheet of [...root.styleSheets, ...root.adoptedStyleSheets]) {
      try {
        if (hoverSelectors.get(sheet)?.count !== sheet.cssRules.length) {
          const selectors = revealingSelectors(sheet.cssRules).filter((x) => CSS.supports(`selector(${x})`));
          hoverSelectors.set(sheet, { count: sheet.cssRules.length, selectors: selectors.join() });
        }
        const { selectors } = hoverSelectors.get(sheet);
        if (selectors) root.querySelectorAll(selectors).forEach((each) => found.add(each));
      } catch {
        // Another origin's sheet cannot be read.
      }
    }
  }
  return found;
}

function traitsOf(element, cursors, menus) {
  const style = getComputedStyle(element);
  const { cursor } = style;
  const parent = parentOf(element);
  cursors.set(element, cursor);
  if (dom.matches(element, CONTROLS)) {
    return dom.closest(element, '[aria-hidden="true"]') ? { control: true } : null;
  }
  if (isEditable(element) && (element === document.body || !isEditable(parent))) {
    return element === document.documentElement ? null : { editable: true };
  }
  if (element === document.body || element === document.documentElement) return null;
  const control = element instanceof HTMLLabelElement && element.control;
  if (control && !isShown(control)) {
    const isToggle = ['checkbox', 'radio'].includes(control.type);
    return { clickable: true, ...isToggle && { checked: String(control.checked) } };
  }
  // A cursor is inherited, so it counts where it begins.
  const ownCursor = cursor !== cursors.get(parent) ? cursor : '';
  const traits = menus.has(element) ? { hoverable: true } : {};
  if (isScrollable(element, style)) traits.scrollable = true;
  if (dom.getAttribute(element, 'draggable') === 'true' || DRAGGING_CURSOR.test(ownCursor)) {
    traits.draggable = true;
  }
  const isTabStop = Number.parseInt(dom.getAttribute(element, 'tabindex'), 10) >= 0;
  if (ownCursor === 'pointer' || (isTabStop && !traits.scrollable)) traits.clickable = true;
  return Object.keys(traits).length ? traits : null;
}

// By bid. Python adds the elements that have listeners, which only DevTools can see.
function findTraits(within) {
  const [found, cursors, menus] = [{}, new Map(), hoverMenus()];
  elements.forEach((element, bid) => {
    const traits = (!within || within.has(element)) && traitsOf(element, cursors, menus);
    if (traits && isShown(element)) found[bid] = traits;
  });
  return found;
}

// Of these elements, which the tree lacks, those that a click would reach as the page stands.
api.describeUnlisted = (wanted) => wanted.flatMap((bid) => {
  const element = elements.get(bid);
  if (!element || closest(parentOf(element), CONTROLS)) return [];
  const { x, y, width, height } = dom.getBoundingClientRect(element);
  if (!width || y > innerHeight || y + height < 0 || !holds(element, elementAt(x + width / 2, y + height / 2))) return [];
  const above = [];
  for (let each = parentOf(element); each; each = parentOf(each)) above.push(bids.get(each));
  const tag = dom.localName(element);
  const inputRole = () => (/^(checkbox|radio)$/.test(element.type) ? element.type :
    takesText(element) ? 'textbox' : 'button');
  const role = tag === 'input' ? inputRole() : UNLISTED_ROLES[tag] ?? 'generic';
  return [{ bid, role, name: textOf(element, 80).toWellFormed(), above }];
});
