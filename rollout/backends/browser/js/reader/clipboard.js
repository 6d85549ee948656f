// The clipboard belongs to the browser, so even a new context would find it filled.
for (const name of ['copy', 'cut']) listen(name, () => trace('clipboard'));

// So does the selection that a middle click pastes. Any selecting fills that, so it is not pasted.
let middleClicked = false;
listen('mouseup', (event) => { middleClicked = event.button === 1; });
for (const name of ['keydown', 'mousedown']) listen(name, () => { middleClicked = false; });
listen('paste', (event) => {
  if (!middleClicked || !event.isTrusted) return;
  event.preventDefault();
  event.stopImmediatePropagation();
});
