// For both worlds. `document.open`, which `page.set_content` calls, removes the window's listeners.
let relisten = () => {};
const addListener = window.addEventListener.bind(window);
function listen(name, listener) {
  const before = relisten;
  relisten = () => (before(), addListener(name, listener, true));
  addListener(name, listener, true);
}
new MutationObserver(() => relisten()).observe(document, { childList: true });
