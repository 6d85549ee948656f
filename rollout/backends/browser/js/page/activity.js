// Follows timers, frames and animations, to tell when the page has finished reacting.

const native = Object.create(null);
for (const name of ['setTimeout', 'clearTimeout', 'requestAnimationFrame', 'queueMicrotask']) {
  native[name] = window[name].bind(window);
}
const postToPort = MessagePort.prototype.postMessage;
const sourceOf = Function.prototype.toString;

// An interval this quick drives an animation. A slower one is a clock or a poll.
const ANIMATION_INTERVAL_MS = 50;
// A frame that is hidden or off screen is never painted.
const PAINT_TIMEOUT_MS = 100;

const FRAME = -1;
const IDLE = -2;

const awaited = newMap();  // key -> { due, callback, delay }. The delay may be FRAME or IDLE
const endless = newSet();  // signatures of callbacks that have outlasted a wait
const fired = newSet();
const heldFrames = newMap();  // key -> job, of animation frames that came while the page rested
let resting = false;
let inBackground = false;
let messages = 0;
let needsPaint = false;
let observesLayout = false;
let wake = null;
let virtual = false;
// The virtual clock replaces these two: the time by the page's timers, and those still to run.
let pageTime = now;
let liveTimers = newMap();  // key -> { due, every }

const signature = (job) => `${job.delay} ${apply(sourceOf, job.callback, [])}`;

function track(id, job) {
  if (!inBackground && !(endless.size && endless.has(signature(job)))) awaited.set(id, job);
}

function forget(id) {
  liveTimers.delete(id);
  heldFrames.delete(id);
  untrack(id);
}

function untrack(id) {
  if (awaited.delete(id) && wake) wake();
}

// What a callback schedules is awaited only if the callback itself was.
function run(id, job, repeats, self, args) {
  if (retired) return undefined;
  if (resting && job.delay === FRAME) return void heldFrames.set(id, job);
  if (repeats) liveTimers.set(id, { due: now() + job.delay, every: job.delay, ranAt: now() });
  else liveTimers.delete(id);
  if (awaited.has(id)) {
    if (fired.size < 500) fired.add({ callback: job.callback, delay: job.delay });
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

// Follows a function that takes a callback and gives an id, and the function that cancels it.
function follow(schedule, cancel, kind, delayOf, repeats = false) {
  replace(window, schedule, (target, self, args) => {
    if (typeof args[0] !== 'function') return apply(target, window, args);
    const job = { callback: args[0], delay: delayOf(args[1]) };
    job.due = now() + job.delay;
    args[0] = (...given) => run(kind + id, job, repeats, window, given);
    const id = apply(target, window, args);
    if (job.delay >= 0) liveTimers.set(kind + id, { due: job.due, every: repeats ? job.delay : undefined });
    if (!repeats || job.delay <= ANIMATION_INTERVAL_MS) track(kind + id, job);
    return id;
  });
  replace(window, cancel, (target, self, args) => {
    apply(target, window, args);
    forget(kind + +args[0]);
  });
}
const asDelay = (ms) => (+ms > 0 ? +ms : 0);
follow('setTimeout', 'clearTimeout', 'timer', asDelay);
follow('setInterval', 'clearInterval', 'timer', asDelay, true);
follow('requestAnimationFrame', 'cancelAnimationFrame', 'frame', () => FRAME);
follow('requestIdleCallback', 'cancelIdleCallback', 'idle', () => IDLE);

let postedTasks = 0;
replace(window.Scheduler?.prototype, 'postTask', (target, self, args) => {
  if (typeof args[0] === 'function') {
    const id = `task${++postedTasks}`;
    const job = { callback: args[0], delay: asDelay(args[1]?.delay) };
    job.due = now() + job.delay;
    args[0] = () => run(id, job, false, undefined, []);
    args[1]?.signal?.addEventListener('abort', () => forget(id));
    if (!args[1]?.signal?.aborted) {
      track(id, job);
      if (!virtual) liveTimers.set(id, { due: job.due });
    }
  }
  return apply(target, self, args);
});

// Schedulers such as React's yield through a message port.
watch(MessagePort.prototype, 'postMessage', () => { messages++; });
watch(window.Scheduler?.prototype, 'yield', () => { messages++; });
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
  channel.port1.onmessage = () => resolve();
  apply(postToPort, channel.port2, [0]);
});

// Resolves when `start` calls back, or with false after `ms`.
const within = (ms, start) => new Promise((resolve) => {
  const timer = native.setTimeout(() => resolve(false), ms);
  start(() => { native.clearTimeout(timer); resolve(true); });
});

function hasEndingAnimation(end) {
  let found = false;
  eachAnimation((animation) => {
    const { endTime, localTime } = animation.effect.getComputedTiming();
    found ||= now() + (endTime - localTime) / animation.playbackRate < end;
  });
  return found;
}

const allOf = unbound(Document.prototype.querySelectorAll);
const awaitsAutofocus = () => allOf(document, '[autofocus]').length > 0 && !allOf(document, ':focus').length;

// The page never settles. Stop waiting for what it keeps doing, in later steps too.
api.giveUp = () => {
  const seen = newSet();
  fired.forEach((job) => {
    const key = signature(job);
    (seen.has(key) ? endless : seen).add(key);
  });
  awaited.clear();
  fired.clear();
};

api.settle = async (horizonMs, paint, rests) => {
  if (window !== top && !runsScripts()) return undefined;
  const end = now() + horizonMs;
  if (rests) stillEndless(true);
  // A wheel turn reaches the page a frame after the compositor has taken it.
  let paints = paint ? 2 : +observesLayout;
  let paintedForFocus = false;
  for (;;) {
    const messagesBefore = messages;
    await nextTask();
    if (now() >= end) return api.giveUp();
    if (rests && !virtual) skipFrames(end);
    let timers = false;
    awaited.forEach((job, id) => {
      if (job.delay >= horizonMs || job.due >= end) awaited.delete(id);
      // Without a display, an idle period comes only after a painted frame.
      else if (job.delay >= 0) timers = true;
    });
    const animation = !timers && !virtual && hasEndingAnimation(end);
    if (timers) {
      await within(end - now(), (done) => { wake = done; });
    } else if (awaited.size || animation || needsPaint || paints > 0) {
      paints = paints > 1 ? paints - 1 : +needsPaint;
      needsPaint = false;
      if (!await within(PAINT_TIMEOUT_MS, native.requestAnimationFrame) && window !== top) {
        return awaited.clear();
      }
    } else if (!paintedForFocus && awaitsAutofocus()) {
      paintedForFocus = true;
      paints = 1;  // Chromium gives that focus only as it renders a frame
    } else if (messages === messagesBefore) {
      return fired.clear();
    }
  }
};

// `onclick` is another property in each world.
const attributeOf = unbound(Element.prototype.getAttribute);
api.bidsWithOnclick = () => {
  const [marked, found] = [allOf(document, '[bid]'), []];
  for (let index = 0; index < marked.length; index++) {
    if (marked[index].onclick) found[found.length] = attributeOf(marked[index], 'bid');
  }
  return found;
};
