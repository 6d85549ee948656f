// A tab is used again only if its episode left no trace. This reports any use of storage, and
// keeps a finished episode's document from leaving one while the next is loading.

let retired = false;
let reported = false;

function touchStorage() {
  if (retired) throw new DOMException('The episode is over.', 'SecurityError');
  if (!reported) window.__rolloutTrace?.('storage');
  reported = true;
}

function watchProperty(owner, name, accessor) {
  const descriptor = Object.getOwnPropertyDescriptor(owner, name);
  if (!descriptor?.[accessor]) return;
  watch(descriptor, accessor, touchStorage);
  Object.defineProperty(owner, name, descriptor);
}

for (const name of ['localStorage', 'sessionStorage', 'indexedDB', 'caches', 'cookieStore']) {
  watchProperty(window, name, 'get');
}
for (const name of ['serviceWorker', 'storage', 'storageBuckets']) {
  watchProperty(Navigator.prototype, name, 'get');
}
watchProperty(Document.prototype, 'cookie', 'set');
for (const name of ['Worker', 'SharedWorker']) watch(window, name, touchStorage);

api.retire = () => {
  retired = true;
  window.name = '';
  // From another address, the next load is a plain navigation: no reload, no restored scroll.
  history.replaceState(null, '', '?retired');
  return true;
};

// The clipboard belongs to the browser, so even a new context would find it filled.
const touchClipboard = () => window.__rolloutTrace?.('clipboard');
for (const name of ['copy', 'cut']) listen(name, touchClipboard);
for (const name of ['write', 'writeText']) watch(window.Clipboard?.prototype ?? {}, name, touchClipboard);

// So does the selection that a middle click pastes. Any selecting fills that, so it is not pasted.
let middleClicked = false;
listen('mouseup', (event) => { middleClicked = event.button === 1; });
for (const name of ['keydown', 'mousedown']) listen(name, () => { middleClicked = false; });
listen('paste', (event) => {
  if (!middleClicked || !event.isTrusted) return;
  event.preventDefault();
  event.stopImmediatePropagation();
});
