// The part of the document that is in view, for a tree of the viewport alone.

const sideOf = (box, view) => (box.bottom < view.top ? 'above' : box.top > view.bottom ? 'below' : 'aside');

// `cut` has the positions, among `nodes`, of those with something inside them that is out of view.
function inViewport() {
  const nodes = new Set();
  const outside = { above: 0, below: 0, aside: 0 };
  const clipAround = clipper();
  const [cut, range] = [new Set(), new Range()];
  const addWithAncestors = (set, first) => {
    for (let each = first; each && !set.has(each); each = parentOf(each)) set.add(each);
  };
  const view = document.documentElement && viewOf(window);
  const boxless = [];
  for (const element of roots.flatMap((root) => [...root.querySelectorAll('*')])) {
    const box = dom.getBoundingClientRect(element);
    if (!box.width && !box.height) {
      boxless.push(element);
    } else if (!isEmpty(overlap(box, view)) && !isEmpty(overlap(box, clipAround(element)))) {
      addWithAncestors(nodes, element);
    } else {
      addWithAncestors(cut, parentOf(element));
      if (dom.matches(element, CONTROLS)) outside[sideOf(box, view)]++;
    }
  }
  // Those with no box of their own, such as slots and the options of a closed list.
  for (const element of boxless) {
    const parent = parentOf(element);
    if (!nodes.has(parent) || cut.has(element)) continue;
    if (!cut.has(parent) || getComputedStyle(element).display === 'contents') nodes.add(element);
  }
  for (const element of [...nodes]) {
    for (const child of [...dom.childNodes(element), ...shadowOf(element)?.childNodes ?? []]) {
      if (!(child instanceof Text) || !child.data.trim()) continue;
      range.selectNode(child);
      const box = range.getBoundingClientRect();
      if (!box.width || !isEmpty(overlap(box, view))) nodes.add(child);
      else addWithAncestors(cut, element);
    }
  }
  const below = (document.scrollingElement?.scrollHeight ?? 0) - scrollY - innerHeight;
  return {
    nodes,
    cut: [...nodes].flatMap((node, index) => (cut.has(node) ? [index] : [])),
    above: [Math.round(scrollY), outside.above],
    below: [Math.max(0, Math.round(below)), outside.below],
    aside: [Math.max(0, (document.scrollingElement?.scrollWidth ?? 0) - innerWidth), outside.aside],
  };
}
