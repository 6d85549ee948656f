// The page script. Its files are joined into one function that runs in every frame, before the
// page's own code. Python calls what they add to `api`.

const api = {};
Object.defineProperty(window, '__rollout', { value: api });

// Taken now, since pages replace them.
const { Promise, Map, Set, WeakMap } = window;
const now = performance.now.bind(performance);
const apply = Reflect.apply;

// Call `note` before each use of a method or constructor. A proxy keeps its name and prototype.
function watch(owner, name, note) {
  if (typeof owner[name] !== 'function') return;
  owner[name] = new Proxy(owner[name], {
    apply: (target, self, args) => (note(), apply(target, self, args)),
    construct: (target, args, newTarget) => (note(), Reflect.construct(target, args, newTarget)),
  });
}

// The document and its open shadow roots, as of the last marking.
let roots = [document];

// `document.open`, which `page.set_content` calls, removes the window's listeners.
const listeners = [];
const addListener = window.addEventListener.bind(window);
function listen(name, listener) {
  listeners.push([name, listener]);
  addListener(name, listener, true);
}
new MutationObserver(() => listeners.forEach((each) => addListener(...each, true)))
  .observe(document, { childList: true });
