// Decides when one tab gets a frame, in a Chromium that makes none by itself. It is here, since
// only the relay sees both Playwright's calls and ours. Every frame is drawn: one that is not
// costs hardly less, and applies the last wheel turn again.

const FRAME_MS = 16;
// A frame may overtake the input that it was meant for, so the next few follow quickly.
const QUICK_MS = 2;
const QUICK_FRAMES = 3;
// Calls that are answered only after a frame.
const INPUT = /^Input\.(dispatch(Mouse|Touch|Drag)Event|synthesize|emulateTouch)/;
const INPUT_WITHOUT_FRAME = /"type":"mouse(Pressed|Released)"/;
const WHEEL = /"type":"mouseWheel"/;
// Playwright's scripts wait for frames, as for an element to stand still. Ours ask for theirs.
const SCRIPT = 'Runtime.callFunctionOn';
// The frame of a tab that has closed is never answered, but has ended by then.
const CLOSING_MS = 100;

class Frames {
  // `begin` starts a frame. `send` passes a message on to Chromium. `all` holds every tab's Frames,
  // since Chromium 156 crashes if two tabs have a frame under way.
  constructor(begin, send, all) {
    Object.assign(this, { begin, send, all: all.add(this) });
    // This is true, or the id of a screenshot's frame.
    this.underWay = null;
    this.screenshots = [];
    // Calls that are held back until the next frame has ended, and until this one has.
    [this.afterNext, this.afterThis] = [[], []];
    // What frames are sent for, by the call's id or by a name: { due, quick }.
    this.needs = new Map();
    this.everyMs = 0;
  }

  // Sends frames unasked from now on, or none if `everyMs` is 0.
  pace({ everyMs }) {
    this.everyMs = everyMs;
    if (everyMs) this.need('pace', everyMs);
    else this.needs.delete('pace');
    this.plan();
  }

  ask() {
    this.need('asked', 0);
    this.plan();
  }

  // Passes a call on to Chromium, and sees to the frames that it needs.
  pass(call, message) {
    if (call.method === 'HeadlessExperimental.beginFrame') {
      this.screenshots.push([call.id, message]);
    } else if (WHEEL.test(call.head)) {
      // What is scrolled, and how far it can go, is decided by the last frame.
      this.afterNext.push([call, message]);
      this.need('asked', 0);
    } else {
      this.send(message);
      if (!this.noteCall(call)) return;
    }
    this.plan();
  }

  // False if the call needs no frame.
  noteCall({ id, method, head }) {
    if (method === SCRIPT) {
      this.need(id, FRAME_MS);
      // Where nothing sets a pace, each poll of a task's wait brings a frame.
      if (!this.everyMs && !this.needs.has('asked')) this.need('asked', FRAME_MS);
    } else if (INPUT_WITHOUT_FRAME.test(head)) {
      // A press brings along the moves that were waiting for a frame.
      this.needs.forEach((need) => { if (need.quick) need.due += FRAME_MS; });
    } else if (method === 'Page.captureScreenshot' || INPUT.test(method)) {
      this.need(id, 1, QUICK_FRAMES);
    } else {
      return false;
    }
    return true;
  }

  noteAnswer(id, isFrame) {
    const endsFrame = isFrame || id === this.underWay;
    if (endsFrame) this.underWay = null;
    for (const [call, message] of endsFrame ? this.afterThis.splice(0) : []) {
      this.send(message);
      this.noteCall(call);
    }
    const wasNeeded = this.needs.delete(id);
    if (endsFrame) this.giveWay();
    else if (wasNeeded) this.plan();
  }

  // The other tabs go first.
  giveWay() {
    if (this.all.delete(this)) this.all.add(this);
    this.all.forEach((each) => each.plan());
  }

  close() {
    clearTimeout(this.timer);
    this.plan = () => {};
    setTimeout(() => this.all.delete(this) && this.giveWay(), CLOSING_MS).unref();
  }

  need(key, inMs, quick = 0) {
    this.needs.set(key, { due: performance.now() + inMs, quick });
  }

  plan() {
    clearTimeout(this.timer);
    if ([...this.all].some((each) => each.underWay)) return;
    if (this.screenshots.length) {
      const [id, message] = this.screenshots.shift();
      this.underWay = id;
      this.send(message);
      return;
    }
    const now = performance.now();
    const due = Math.min(...Array.from(this.needs.values(), (need) => need.due));
    if (due <= now) this.start(now);
    else if (this.needs.size) this.timer = setTimeout(() => this.plan(), Math.ceil(due - now));
  }

  start(now) {
    this.afterThis = this.afterNext.splice(0);
    this.needs.delete('asked');
    this.needs.forEach((need, key) => {
      need.due = now + (key === 'pace' ? this.everyMs : need.quick > 0 ? QUICK_MS : FRAME_MS);
      need.quick = Math.max(0, need.quick - 1);
    });
    this.underWay = true;
    this.begin();
  }
}

module.exports = { Frames };
