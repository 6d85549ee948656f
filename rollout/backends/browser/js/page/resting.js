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

const stilled = newMap();  // an endless animation -> its rate, and when it was last moved on
const pausedPictures = newSet();

// Endless animations stand still, but are moved on to where they would be whenever a step settles.
function stillEndless(movesOn) {
  if (virtual) return;
  stilled.forEach(({ rate, at }, animation) => {
    if (animation.playState === 'idle' || animation.playbackRate) return void stilled.delete(animation);
    if (!movesOn) return;
    if (animation.playState === 'running') animation.currentTime += (now() - at) * rate;
    stilled.set(animation, { rate, at: now() });
  });
  eachAnimation((animation) => {
    const rate = animation.playbackRate;
    if (!rate || animation.effect.getComputedTiming().endTime !== Infinity) return;
    animation.playbackRate = 0;
    stilled.set(animation, { rate, at: now() });
  });
}

// While the agent thinks, animation frames are held back too.
api.rest = () => {
  resting = true;
  stillEndless(false);
  const parts = allOf(document, 'svg [repeatCount=indefinite]');
  for (let index = 0; index < parts.length; index++) {
    const picture = parts[index].ownerSVGElement;
    if (!picture || picture.animationsPaused()) continue;
    picture.pauseAnimations();
    pausedPictures.add(picture);
  }
};

api.resume = () => {
  resting = false;
  pausedPictures.forEach((picture) => picture.unpauseAnimations());
  pausedPictures.clear();
  heldFrames.forEach((job, id) => native.requestAnimationFrame((time) => {
    if (heldFrames.delete(id)) run(id, job, false, window, [time]);
  }));
};
