// A virtual clock. Time moves only when Python says so, and timers then run in order.
const FRAME_MS = 16;
// A task's hook that has waited this long is taken to be waiting for the page's timers.
const THAW_AFTER_MS = 1000;

api.startClock = ({ epoch, seed, time, thawed }) => {
  if (virtual) return;
  virtual = true;
  const timers = newMap();
  let lastId = 0;
  let depth = 0;
  let synced = false;
  let interrupted = false;
  let thawing = null;
  const origin = time;
  [pageTime, liveTimers, lastInput] = [() => time, timers, null];

  function schedule(callback, due, args, every, isFrame = false) {
    const call = typeof callback === 'function' ? callback : () => (0, eval)(String(callback));
    timers.set(++lastId, { call, due, args, every, isFrame, depth: depth + 1 });
    return lastId;
  }
  // As in HTML: without this, a chain of zero delays would hold time still for ever.
  const delayOf = (ms) => Math.max(ms | 0, depth > 5 ? 4 : 0);
  const nextFrame = () => (Math.floor(time / FRAME_MS) + 1) * FRAME_MS;
  const cancel = (id) => { timers.delete(+id); };
  Object.assign(window, {
    setTimeout: (callback, ms, ...args) => schedule(callback, time + delayOf(ms), args),
    setInterval: (callback, ms, ...args) => schedule(callback, time + delayOf(ms), args, ms | 0),
    requestAnimationFrame: (callback) =>
      schedule(() => callback(time - origin), nextFrame(), [], undefined, true),
    requestIdleCallback: (callback) =>
      schedule(callback, nextFrame(), [{ didTimeout: false, timeRemaining: () => 50 }]),
    clearTimeout: cancel,
    clearInterval: cancel,
    cancelAnimationFrame: cancel,
    cancelIdleCallback: cancel,
  });
  showTime(() => epoch + time, () => time - origin);
  seedRandom(`${seed} ${time} ${location.pathname}`);

  // Time waits for the network, so that a reply always comes at the moment of its request.
  const interrupt = () => { interrupted = true; };
  for (const name of ['fetch', 'open']) watch(window, name, interrupt);
  watch(XMLHttpRequest.prototype, 'send', interrupt);
  window.navigation?.addEventListener('navigate', interrupt);

  // An empty pop-up can be written to at once, before any script of ours has reached it.
  const { open } = window;
  window.open = (...args) => {
    const made = apply(open, window, args);
    try {
      if (made && ['', 'about:blank'].includes(args[0] ?? '')) {
        made.eval(`(${install})(${JSON.stringify(NAME)})`);
        made[NAME].startClock({ epoch, seed, time, thawed: false });
      }
    } catch {
      // The name belongs to another origin's window, or the page's policy forbids `eval`.
    }
    return made;
  };

  // Their timeline is stopped through DevTools, and they are moved on by hand.
  function eachMoving(visit) {
    eachAnimation((each) => each.playbackRate && visit(each));
  }

  function next() {
    let first = { due: Infinity };
    timers.forEach((timer, id) => { if (timer.due < first.due) first = { due: timer.due, id }; });
    eachMoving((each) => {
      const end = each.playbackRate > 0 ? each.effect?.getComputedTiming().endTime : 0;
      const due = time + Math.max(1, Math.ceil((end - each.currentTime) / each.playbackRate));
      if (due < first.due) first = { due };
    });
    return first;
  }

  // True if that ended an animation.
  function moveTo(later) {
    if (later <= time) return false;
    let hasEnded = false;
    eachMoving((each) => {
      each.currentTime += (later - time) * each.playbackRate;
      hasEnded ||= each.playState === 'finished';
    });
    time = later;
    return hasEnded;
  }

  function fire(id) {
    const timer = timers.get(id);
    if (!timer) return;
    if (retired) return cancel(id);
    depth = timer.depth++;
    timer.ranAt = time;
    if (timer.every === undefined) timers.delete(id);
    else timer.due = time + delayOf(timer.every);
    try {
      apply(timer.call, window, timer.args);
    } catch (error) {
      reportError(error);
    }
  }

  // Gives the time of the last thing that it ran.
  api.runUntil = async (limit, realMs) => {
    const end = now() + realMs;
    interrupted = false;
    for (let first = next(); first.due <= limit && !interrupted && now() < end; first = next()) {
      // The end of an animation is announced with a painted frame.
      if (moveTo(first.due)) await within(PAINT_TIMEOUT_MS, native.requestAnimationFrame);
      fire(first.id);
      await nextTask();
      depth = 0;
    }
    return time;
  };

  // Catches up with the shared time. Gives the time of the next thing to run, or null.
  api.tick = (shared) => {
    api.freeze(); // a document may have come thawed after the others were frozen
    if (!synced && shared > time) {
      // This document came in the middle of a step, and was told the time of its start.
      timers.forEach((timer) => { timer.due += shared - time; });
      time = shared;
    }
    synced = true;
    moveTo(shared);
    const due = runsScripts() ? next().due : Infinity;
    return due === Infinity ? null : due;
  };

  api.thaw = (afterMs = THAW_AFTER_MS) => {
    const own = thawing = native.setTimeout(async () => {
      const limit = time + 4 * FRAME_MS;
      await api.runUntil(limit, PAINT_TIMEOUT_MS);
      if (!interrupted) moveTo(limit);
      if (thawing === own) api.thaw(FRAME_MS);
    }, afterMs);
  };
  api.freeze = () => {
    native.clearTimeout(thawing);
    thawing = null;
    return time;
  };
  if (thawed) api.thaw();
};
