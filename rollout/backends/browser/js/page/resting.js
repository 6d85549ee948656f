// Keeps a page from drawing frames that nobody sees. Timers and requests go on.

const LAST_FRAME_MS = 17;
let skipped = 0;

// A CSS animation that will end while the step settles goes to its last frame and stands there. It
// still ends when it is due, so the page's events keep their order.
function skipFrames(end) {
  eachAnimation((animation) => {
    if (animation.playbackRate !== 1 || !(animation.animationName || animation.transitionProperty)) return;
    const { endTime, localTime, delay, iterations } = animation.effect.getComputedTiming();
    const left = endTime - localTime - LAST_FRAME_MS;
    if (iterations !== 1 || localTime < delay || left < LAST_FRAME_MS || now() + left + 2 * LAST_FRAME_MS >= end) return;
    const id = `animation${++skipped}`;
    animation.playbackRate = 0;
    animation.currentTime = endTime - LAST_FRAME_MS;
    awaited.set(id, { delay: left, due: now() + left });
    animation.addEventListener('cancel', () => untrack(id));
    native.setTimeout(() => { animation.playbackRate ||= 1; untrack(id); }, left);
  });
}

const stilled = newMap();  // an animation or an SVG picture -> what sets it going again

// While the agent thinks, animation frames are held back and endless animations stand still.
api.rest = () => {
  resting = true;
  eachAnimation((animation) => {
    const rate = animation.playbackRate;
    if (!rate || animation.effect.getComputedTiming().endTime !== Infinity) return;
    animation.playbackRate = 0;
    stilled.set(animation, () => { animation.playbackRate ||= rate; });
  });
  const parts = allOf(document, 'svg [repeatCount=indefinite]');
  for (let index = 0; index < parts.length; index++) {
    const picture = parts[index].ownerSVGElement;
    if (!picture || picture.animationsPaused()) continue;
    picture.pauseAnimations();
    stilled.set(picture, () => picture.unpauseAnimations());
  }
};

api.resume = () => {
  resting = false;
  stilled.forEach((setGoing) => setGoing());
  stilled.clear();
  heldFrames.forEach((job, id) => native.requestAnimationFrame((time) => {
    if (heldFrames.delete(id)) run(id, job, false, window, [time]);
  }));
};
