// Native drop-down lists. Chromium opens one in a window of its own, which the mouse of DevTools
// cannot reach. So while one is open, it is styled to be drawn inside the page.

const KEPT_STYLES = ['padding', 'border', 'border-radius', 'background-color', 'color', 'font'];
const OPENING_KEYS = [' ', 'Enter', 'ArrowDown', 'ArrowUp', 'F4'];
const MOST_OPTIONS_NAMED = 20;
const OPEN_LIST = 'data-rollout-list';
const listStyle = new CSSStyleSheet();
let styledList = null;

function styleList(list) {
  const style = getComputedStyle(list);
  const isDropDown = !list.multiple && list.size <= 1 && style.appearance !== 'base-select';
  if (!isDropDown) return;
  unstyleList();
  list.setAttribute(OPEN_LIST, '');
  const own = `select[${OPEN_LIST}][${OPEN_LIST}]`;
  const kept = KEPT_STYLES.map((name) => `${name}: ${style.getPropertyValue(name)};`).join(' ');
  listStyle.replaceSync(`
    ${own}, ${own}::picker(select) { appearance: base-select !important }
    ${own} { ${kept} box-sizing: border-box !important; min-block-size: 0; min-inline-size: 0;
      width: ${list.offsetWidth}px !important; height: ${list.offsetHeight}px !important;
      align-items: center; white-space: nowrap }
    ${own} option::checkmark { display: none }
    ${own} option:checked { background: #1967d2; color: white }`);
  styledList = { list, root: list.getRootNode() };
  styledList.root.adoptedStyleSheets.push(listStyle);
  boxOf(list);  // which applies the style before Chromium chooses how to open it
}

function unstyleList() {
  const root = styledList?.root;
  if (root) root.adoptedStyleSheets = root.adoptedStyleSheets.filter((each) => each !== listStyle);
  styledList?.list.removeAttribute(OPEN_LIST);
  styledList = null;
}

function endClosedList() {
  if (styledList && !styledList.list.matches(':open')) unstyleList();
}

listen('pointerdown', ({ isTrusted, clientX, clientY }) => {
  const hit = isTrusted && elementAt(clientX, clientY);
  if (hit instanceof HTMLSelectElement) styleList(hit);
});
listen('keydown', ({ isTrusted, key, altKey }) => {
  const list = isTrusted && OPENING_KEYS.includes(key) && focusedElement();
  // A bare arrow changes the choice, and would open a styled list.
  if (list instanceof HTMLSelectElement && (altKey || !key.startsWith('Arrow'))) styleList(list);
});

function choose(list, options, isForced) {
  if (!isForced) {
    [list, ...options].forEach(checkEnabled);
    checkNotInert(list);
    if (!rectsOf(list).length) {
      refuse(`${nameOf(list)} is not visible. If a widget stands for it, click that.`);
    }
  }
  unstyleList();
  const box = boxOf(list);
  list.selectedIndex = -1;
  for (const option of options) option.selected = true;
  announceChange(list);
  return { box };
}

offer('chooseOptions', (element, wanted, isForced) => {
  const inner = element instanceof HTMLLabelElement ? element.control : shadowOf(element)?.querySelector('select');
  const list = closest(inner ?? element, 'select');
  if (!list) refuse(`${nameOf(element)} is not a <select>. Click it, and then click an option.`);
  const plain = (text) => text.replace(/[\u200b\u00ad]/g, '').replace(/\s+/g, ' ').trim();
  const options = wanted.map((text) => {
    // An agent sees only labels, so those go first. Playwright takes the first match of either.
    const isLabelled = (option) => plain(option.label) === plain(text);
    const found = (settings.full && [...list.options].find(isLabelled)) ||
      [...list.options].find((each) => each.value === text || isLabelled(each));
    if (found) return found;
    const labels = [...list.options].map((each) => `'${each.label.slice(0, 60)}'`);
    const more = labels.length > MOST_OPTIONS_NAMED ? ', ...' : '';
    return refuse(`[${bids.get(element)}] has no option '${text.slice(0, 80)}'. ` +
      `It has ${labels.slice(0, MOST_OPTIONS_NAMED).join(', ') || 'none'}${more}.`);
  });
  if (options.length > 1 && !list.multiple) refuse(`[${bids.get(element)}] takes only one option.`);
  return choose(list, options, isForced);
});
