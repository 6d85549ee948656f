// Episodes that share a browser each have a clipboard of their own: texts by their media types.
// Python keeps it from one document to the next. The browser's is not read, and is left empty.

let clipboard = {};
api.setClipboard = (contents) => { clipboard = contents; };

const isTextField = (node) => node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement;

function selected(target) {
  const selection = getSelection();
  if (isTextField(target)) return target.type === 'password' ? {} : { 'text/plain': `${selection}` };
  const holder = document.createElement('div');
  if (selection.rangeCount) holder.append(selection.getRangeAt(0).cloneContents());
  for (const each of holder.querySelectorAll('[bid]')) each.removeAttribute('bid');
  return { 'text/plain': `${selection}`, 'text/html': holder.innerHTML };
}

// After the page's own handlers, wherever the event stops.
function whenHandled(event, finish) {
  const path = event.composedPath();
  const check = (seen) => {
    if (seen === event && (event.cancelBubble || event.currentTarget === window)) finish();
  };
  const stop = new AbortController();
  for (const node of path) node.addEventListener(event.type, check, { signal: stop.signal });
  setTimeout(() => stop.abort());
}

for (const name of ['copy', 'cut']) {
  listen(name, (event) => event.isTrusted && whenHandled(event, () => {
    const { clipboardData: data, defaultPrevented: isPagesOwn } = event;
    const given = Object.fromEntries([...data.types].map((type) => [type, data.getData(type)]));
    const copied = isPagesOwn ? given : selected(event.composedPath()[0]);
    event.preventDefault();
    data.clearData();
    if (!Object.values(copied).some(Boolean)) return;
    clipboard = copied;
    trace(`copied ${JSON.stringify(copied)}`);
    if (name === 'cut' && !isPagesOwn) document.execCommand('delete');
  }));
}

listen('paste', (event) => {
  if (!event.isTrusted) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  const [target] = event.composedPath();
  const clipboardData = new DataTransfer();
  for (const [type, text] of Object.entries(clipboard)) clipboardData.setData(type, text);
  if (refuseLongText(event, clipboardData)) return;
  const options = { clipboardData, bubbles: true, cancelable: true, composed: true };
  if (!target.dispatchEvent(new ClipboardEvent('paste', options))) return;
  const { 'text/plain': text, 'text/html': markup } = clipboard;
  if (markup && !isTextField(target)) document.execCommand('insertHTML', false, markup);
  else if (text) document.execCommand('insertText', false, text);
});
