// The text that a person would see, with what fields hold.

api.visibleText = () => {
  if (!innerWidth || !innerHeight) return '';
  if (!roots) findRoots();
  const texts = [document.body?.innerText ?? document.documentElement?.textContent ?? ''];
  for (const root of roots) {
    if (root !== document) {
      for (const child of root.childNodes) {
        if (child instanceof Text) texts.push(child.data);
        else if (isHtml(child) && dom.checkVisibility(child)) texts.push(dom.innerText(child));
      }
    }
    // innerText lists every option of a closed drop-down, of which only the chosen one shows.
    for (const list of root.querySelectorAll('select:not([multiple], [size])')) {
      const [all, chosen] = [list.innerText, list.selectedOptions[0]?.label ?? ''];
      const at = all && list.checkVisibility() ? texts.findIndex((x) => x?.includes(all)) : -1;
      if (at >= 0) texts[at] = texts[at].replace(all, () => chosen);
    }
    for (const field of root.querySelectorAll('textarea, input')) {
      const shown = field.localName === 'textarea' ||
        !['password', 'checkbox', 'radio'].includes(field.type);
      if (shown && field.checkVisibility()) texts.push(field.value);
    }
  }
  return texts.filter((text) => text?.trim()).join('\n');
};
