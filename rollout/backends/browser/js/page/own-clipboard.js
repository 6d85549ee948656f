// The scripted side of the episode's own clipboard; see the reader's file of this name.

let clipboard = {};
const { stringify } = JSON;
api.setClipboard = (contents) => { clipboard = contents; };

function copy(contents) {
  clipboard = contents;
  trace(`copied ${stringify(contents)}`);
}

// Each asks the browser's clipboard too, which refuses where the page has no permission.
const clipboardMethods = window.Clipboard?.prototype;
const writeNothing = clipboardMethods && unbound(clipboardMethods.writeText);
replace(clipboardMethods, 'writeText', async (target, self, [text]) => {
  await writeNothing(self, '');
  copy({ 'text/plain': `${text}` });
});
replace(clipboardMethods, 'write', async (target, self, [items]) => {
  await writeNothing(self, '');
  const contents = {};
  for (const type of items[0]?.types ?? []) {
    if (type.startsWith('text/')) contents[type] = await (await items[0].getType(type)).text();
  }
  copy(contents);
});
replace(clipboardMethods, 'readText', async (target, self) => {
  await apply(target, self, []);
  return clipboard['text/plain'] ?? '';
});
replace(clipboardMethods, 'read', async (target, self) => {
  await apply(target, self, []);
  const blobs = Object.entries(clipboard).map(([type, text]) => [type, new Blob([text], { type })]);
  return blobs.length ? [new ClipboardItem(Object.fromEntries(blobs))] : [];
});
