// Keeps a waiting page from asking for frames, in a Chromium that makes them by itself. Its
// animation frames are held back, and its endless animations stand still. Timers go on.

// An animation may begin while the page rests.
const LOOK_AGAIN_MS = 2000;

const stilled = newMap();  // an animation or an SVG picture -> what sets it going again
let restTimer = 0;

function stillAnimations() {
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
  restTimer = native.setTimeout(stillAnimations, LOOK_AGAIN_MS);
}

api.rest = (afterMs) => {
  native.clearTimeout(restTimer);
  restTimer = native.setTimeout(() => {
    resting = true;
    stillAnimations();
  }, afterMs);
};

api.resume = () => {
  native.clearTimeout(restTimer);
  resting = false;
  stilled.forEach((setGoing) => setGoing());
  stilled.clear();
  heldFrames.forEach((job, id) => native.requestAnimationFrame((time) => {
    if (heldFrames.delete(id)) run(id, job, false, window, [time]);
  }));
};
