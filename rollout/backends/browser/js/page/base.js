// The page script: hooks that have to be in the page's own world. Its files are joined into one
// function that runs in every frame, before the page's code. Python calls what they add to `api`.

const api = Object.create(null);
Object.defineProperty(window, NAME, { value: api });

// Taken now, since pages replace built-ins, and name elements after the document's properties.
const { Promise, MessageChannel, WeakRef } = window;
const { apply, construct } = Reflect;
const now = performance.now.bind(performance);
const media = matchMedia.bind(window);
const { timeline } = document;
const unbound = (method) => (self, ...args) => apply(method, self, args);
const animationsOfDocument = unbound(Document.prototype.getAnimations);
const animationsOfRoot = unbound(ShadowRoot.prototype.getAnimations);
const deref = unbound(WeakRef.prototype.deref);

function privateCopy(Collection) {
  const { constructor, ...members } = Object.getOwnPropertyDescriptors(Collection.prototype);
  const prototype = Object.create(null, members);
  const { setPrototypeOf } = Object;
  return () => setPrototypeOf(new Collection(), prototype);
}
const newMap = privateCopy(Map);
const newSet = privateCopy(Set);

let binding = window[`${NAME}_trace`];
delete window[`${NAME}_trace`];
const trace = (what) => (binding ??= window[`${NAME}_trace`])?.(what);

// A proxy keeps the name, the prototype and the native look of what it stands for.
function replace(owner, name, call) {
  if (typeof owner?.[name] !== 'function') return;
  owner[name] = new Proxy(owner[name], { __proto__: null, apply: call });
}

// Call `note` before each use of a method or constructor.
function watch(owner, name, note) {
  if (typeof owner?.[name] !== 'function') return;
  owner[name] = new Proxy(owner[name], {
    __proto__: null,
    apply: (target, self, args) => (note(), apply(target, self, args)),
    construct: (target, args, newTarget) => (note(), construct(target, args, newTarget)),
  });
}

const shadowRoots = newSet();
replace(Element.prototype, 'attachShadow', (target, self, args) => {
  const root = apply(target, self, args);
  shadowRoots.add(new WeakRef(root));
  if (root.mode === 'closed') trace('closed root');
  return root;
});

function eachAnimation(visit) {
  const visitAll = (animations) => {
    for (let index = 0; index < animations.length; index++) {
      const each = animations[index];
      if (each.playState === 'running' && each.timeline === timeline) visit(each);
    }
  };
  visitAll(animationsOfDocument(document));
  shadowRoots.forEach((reference) => {
    const root = deref(reference);
    if (root) visitAll(animationsOfRoot(root));
    else shadowRoots.delete(reference);
  });
}

// A frame that is sandboxed without scripts would never call back.
const runsScripts = () => !media('(scripting: none)').matches;
