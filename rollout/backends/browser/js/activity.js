// Follows timers, frames and animations, to tell when the page has finished reacting.

const native = {};
for (const name of ['setTimeout', 'setInterval', 'clearTimeout', 'requestAnimationFrame',
  'cancelAnimationFrame', 'queueMicrotask']) native[name] = window[name].bind(window);
const postToPort = MessagePort.prototype.postMessage;
const sourceOf = Function.prototype.toString;

// An interval this quick drives an animation. A slower one is a clock or a poll.
const ANIMATION_INTERVAL_MS = 50;
// A frame that is hidden or off screen is never painted.
const PAINT_TIMEOUT_MS = 100;

const awaited = new Map();  // timer id, or negated frame request id -> { due, callback, delay }
const endless = new Set();  // signatures of callbacks that have outlasted a wait
let fired = [];
let inBackground = false;
let messages = 0;
let needsPaint = false;
let observesLayout = false;
let wake = null;
let virtual = false;

const signature = (job) => `${job.delay} ${apply(sourceOf, job.callback, [])}`;

function track(id, job) {
  if (!inBackground && !(endless.size && endless.has(signature(job)))) awaited.set(id, job);
}

function untrack(id) {
  if (awaited.delete(id) && wake) wake();
}

// What a callback schedules is awaited only if the callback itself was.
function run(id, job, repeats, self, args) {
  if (awaited.has(id)) {
    if (fired.length < 500) fired.push(job);
    if (!repeats) untrack(id);
    return apply(job.callback, self, args);
  }
  inBackground = true;
  try {
    return apply(job.callback, self, args);
  } finally {
    native.queueMicrotask(() => { inBackground = false; });
  }
}

for (const [name, repeats] of [['setTimeout', false], ['setInterval', true]]) {
  window[name] = (callback, delay, ...args) => {
    if (typeof callback !== 'function') return native[name](callback, delay);
    const job = { callback, delay: +delay || 0 };
    job.due = now() + job.delay;
    const id = native[name](() => run(id, job, repeats, window, args), delay);
    if (!repeats || job.delay <= ANIMATION_INTERVAL_MS) track(id, job);
    return id;
  };
}
window.clearTimeout = window.clearInterval = (id) => {
  native.clearTimeout(id);
  untrack(+id);
};
window.requestAnimationFrame = (callback) => {
  const job = { callback, delay: -1, due: 0 };
  const id = native.requestAnimationFrame((time) => run(-id, job, false, window, [time]));
  track(-id, job);
  return id;
};
window.cancelAnimationFrame = (id) => {
  native.cancelAnimationFrame(id);
  untrack(-id);
};

// Schedulers such as React's yield through a message port.
watch(MessagePort.prototype, 'postMessage', () => { messages++; });
for (const name of ['IntersectionObserver', 'ResizeObserver']) {
  watch(window, name, () => { observesLayout = true; });
}
const expectPaint = () => { needsPaint = true; };
for (const name of ['scroll', 'scrollTo', 'scrollBy', 'scrollIntoView']) {
  watch(window, name, expectPaint);
  watch(Element.prototype, name, expectPaint);
}
for (const name of ['scroll', 'hashchange']) listen(name, expectPaint);

let channel = null;
const nextTask = () => new Promise((resolve) => {
  channel ??= new MessageChannel();
  channel.port1.addEventListener('message', resolve, { once: true });
  channel.port1.start();
  apply(postToPort, channel.port2, [0]);
});

// Resolves when `start` calls back, or with false after `ms`.
const within = (ms, start) => new Promise((resolve) => {
  const timer = native.setTimeout(() => resolve(false), ms);
  start(() => { native.clearTimeout(timer); resolve(true); });
});

function endingAnimation(end) {
  for (const root of roots) {
    for (const animation of root.getAnimations()) {
      if (animation.playState !== 'running' || animation.timeline !== document.timeline) continue;
      const { endTime, localTime } = animation.effect.getComputedTiming();
      if (now() + (endTime - localTime) / animation.playbackRate < end) return animation;
    }
  }
  return null;
}

// The page never settles. Stop waiting for what it keeps doing, in later steps too.
api.giveUp = () => {
  const seen = new Set();
  for (const job of fired) {
    const key = signature(job);
    (seen.has(key) ? endless : seen).add(key);
  }
  awaited.clear();
};

api.beginStep = () => { fired = []; };

api.settle = async (horizonMs, paint) => {
  // A frame that is sandboxed without scripts would never call back.
  if (window !== top && matchMedia('(scripting: none)').matches) return undefined;
  const end = now() + horizonMs;
  // A wheel turn reaches the page a frame after the compositor has taken it.
  let paints = paint ? 2 : +observesLayout;
  for (;;) {
    const messagesBefore = messages;
    await nextTask();
    if (now() >= end) return api.giveUp();
    let timers = false;
    awaited.forEach((job, id) => {
      if (job.delay >= horizonMs || job.due >= end) awaited.delete(id);
      else if (id > 0) timers = true;
    });
    const animation = timers || virtual ? null : endingAnimation(end);
    if (timers) {
      await within(end - now(), (done) => { wake = done; });
    } else if (awaited.size || animation || needsPaint || paints > 0) {
      paints = Math.max(paints - 1, +needsPaint);
      needsPaint = false;
      if (!await within(PAINT_TIMEOUT_MS, native.requestAnimationFrame) && window !== top) {
        return awaited.clear();
      }
    } else if (messages === messagesBefore) {
      return undefined;
    }
  }
};
