// A finished episode's document may stay until the next has loaded, but only if it has stored
// nothing and used no server. This reports any use of storage, and refuses it afterwards.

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

// Chromium would send these when the document goes, which is after the episode.
const deferred = new AbortController();
replace(window, 'fetchLater', (target, self, [request, options]) => {
  const signal = AbortSignal.any([deferred.signal, options?.signal ?? request?.signal].filter(Boolean));
  trace('deferred request');
  return apply(target, window, [request, { ...options, signal }]);
});
api.dropDeferred = () => deferred.abort();

// From now on its timers do not run, and it can send nothing, not even as it is left.
api.retire = () => {
  retired = true;
  const rule = document.createElement('meta');
  rule.httpEquiv = 'Content-Security-Policy';
  rule.content = "default-src 'none'; form-action 'none'";
  document.head.append(rule);
  window.name = '';
  // From another address, the next load is a plain navigation: no reload, no restored scroll.
  history.replaceState(null, '', '?retired');
  return true;
};

for (const name of ['write', 'writeText']) {
  watch(window.Clipboard?.prototype, name, () => trace('clipboard'));
}

for (const kind of [HTMLInputElement, HTMLSelectElement]) {
  watch(kind.prototype, 'showPicker', () => trace('popup'));
}
api.today = (date = new Date()) => [date.getFullYear(), date.getMonth() + 1, date.getDate()];

// For the time of an oracle, which could get past a dialog by replacing its function.
api.watchDialogs = () => {
  for (const name of ['confirm', 'prompt']) {
    let held = window[name];
    const set = (given) => { held = given; trace('replaced dialog'); };
    Object.defineProperty(window, name, { get: () => held, set, configurable: true });
  }
};
