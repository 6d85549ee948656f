// A finished episode's document may stay until the next has loaded, but only if it has stored
// nothing. This reports any use of storage, and refuses it once the episode is over.

let retired = false;
let reported = false;

function touchStorage() {
  if (retired) throw new DOMException('The episode is over.', 'SecurityError');
  if (!reported) trace('storage');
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
for (const name of ['Worker', 'SharedWorker']) watch(window, name, () => (touchStorage(), trace('worker')));
watch(window.StorageBucketManager?.prototype, 'open', () => trace('bucket'));

api.retire = () => {
  retired = true;
  window.name = '';
  // From another address, the next load is a plain navigation: no reload, no restored scroll.
  history.replaceState(null, '', '?retired');
  return true;
};

for (const name of ['write', 'writeText']) {
  watch(window.Clipboard?.prototype, name, () => trace('clipboard'));
}
