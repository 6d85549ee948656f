// The page's side of the browser's own window: its shortcuts, its menu, finding, and its animations.

const MOST_MATCHES = 1000;
let lastKey = null;
let lastMenu = null;

// What a page has cancelled is not the browser's to act on.
listen('keydown', (event) => { if (event.isTrusted) lastKey = event; });
api.hasKeptKey = (code) => {
  const hasKept = lastKey?.code === code && lastKey.defaultPrevented;
  lastKey = null;
  return hasKept;
};
listen('contextmenu', (event) => { if (event.isTrusted) { lastMenu = event; trace('context menu'); } });
api.takeContextMenu = () => {
  const isDue = Boolean(lastMenu) && !lastMenu.defaultPrevented;
  lastMenu = null;
  return isDue;
};

// Each call selects the next match and scrolls to it. Gives how many it has passed.
function passMatches(text, most) {
  getSelection()?.removeAllRanges();
  let count = 0;
  while (text && count < most && window.find(text)) count++;
  return count;
}
api.countMatches = (text) => {
  const plain = (each) => each.toLowerCase().normalize('NFD').replace(/\p{M}/gu, '').replace(/\s+/g, ' ');
  getSelection()?.removeAllRanges();
  return plain(text) ? Math.min(MOST_MATCHES, plain(api.visibleText()).split(plain(text)).length - 1) : 0;
};
api.selectMatch = (text, index) => {
  if (!passMatches(text, index + 1)) return;
  const { focusNode } = getSelection();
  const holder = focusNode instanceof Element ? focusNode : focusNode?.parentElement;
  if (holder && dom.getBoundingClientRect(holder).height < innerHeight) dom.scrollIntoViewIfNeeded(holder, true);
};

// A caret that blinks would give one screen two pictures.
const steadyCaret = new CSSStyleSheet();
steadyCaret.replaceSync(':where(:root) { caret-animation: manual }');
listen('focusin', () => {
  if (!document.adoptedStyleSheets.includes(steadyCaret)) document.adoptedStyleSheets.push(steadyCaret);
});

// The bubble of an invalid field fades in and out.
let hasBubble = false;
listen('invalid', (event) => {
  if (!event.isTrusted) return;
  setTimeout(() => {
    if (event.defaultPrevented || event.target !== focusedElement()) return;
    hasBubble = true;
    trace('bubble opens');
  });
});
for (const name of ['input', 'focusout', 'pointerdown']) {
  listen(name, () => {
    if (hasBubble) trace('bubble closes');
    hasBubble &&= name !== 'focusout';
  });
}
