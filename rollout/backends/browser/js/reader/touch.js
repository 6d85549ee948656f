// A phone's view of the page, and what a long press lacks in this browser.

api.visualView = () => [visualViewport.scale, visualViewport.offsetLeft, visualViewport.offsetTop];

let touched = null;
listen('pointerdown', (event) => {
  if (event.isTrusted && event.pointerType === 'touch') touched = { target: targetOf(event), event };
});
let lifted = null;
let isClicked = false;
listen('touchend', (event) => { lifted = event.isTrusted ? event : lifted; });
listen('click', (event) => { isClicked ||= event.isTrusted; });
api.forgetTouch = () => { [touched, lifted, isClicked] = [null, null, false]; };
api.isTapOver = () => isClicked || Boolean(lifted?.defaultPrevented);
api.wasTouched = () => Boolean(touched);

// Chrome on Android sends this event, by which many pages know a long press.
api.askForMenu = () => {
  const { clientX, clientY } = touched?.event ?? {};
  const details = { bubbles: true, cancelable: true, composed: true, clientX, clientY, pointerType: 'touch' };
  touched?.target?.dispatchEvent(new PointerEvent('contextmenu', details));
  touched = null;
};
