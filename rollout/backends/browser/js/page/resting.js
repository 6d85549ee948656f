// Keeps a waiting page from asking for frames. Its animation frames are held back, and its endless
// animations stand still. Timers and requests go on.

const stilled = newMap();  // an animation or an SVG picture -> what sets it going again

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
