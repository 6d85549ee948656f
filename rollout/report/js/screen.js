// A screenshot, with where the action went.

function shape(tag, attributes, children = []) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const middleOf = ([x, y, width, height]) => [x + width / 2, y + height / 2];

function arrow([x, y], [toX, toY], unit, kind) {
  const angle = Math.atan2(toY - y, toX - x);
  const barb = (turn) => `${toX - 2 * unit * Math.cos(angle + turn)} ${toY - 2 * unit * Math.sin(angle + turn)}`;
  return shape('path', { class: kind, d: `M${x} ${y}L${toX} ${toY}M${barb(0.5)}L${toX} ${toY}L${barb(-0.5)}` });
}

function shapesOf({ boxes, scroll, scrolled }, size) {
  const unit = Math.max(...size) / 90;
  const shapes = boxes.map(([x, y, width, height]) => (width || height
    ? shape('rect', { class: `target${scrolled ? ' scrolled' : ''}`, x, y, width, height })
    : shape('circle', { class: 'point', cx: x, cy: y, r: unit })));
  if (boxes.length === 2) shapes.push(arrow(...boxes.map(middleOf), unit, 'drag'));
  if (scroll?.some(Boolean)) {
    const from = middleOf(boxes[0] ?? [0, 0, ...size]);
    const to = from.map((at, axis) => at + (8 * unit * scroll[axis]) / Math.hypot(...scroll));
    shapes.push(arrow(from, to, unit, 'scroll'));
  }
  return shapes;
}

function screen({ screenshot, size, marks = [] }) {
  const placeless = marks.filter((mark) => !mark.boxes.length && !mark.scroll);
  return el('div.screen', null,
    el('img', { src: screenshot, alt: 'The screen', draggable: false }),
    shape('svg', { viewBox: `0 0 ${size.join(' ')}`, preserveAspectRatio: 'none' }, marks.flatMap((mark) => shapesOf(mark, size))),
    placeless.length > 0 && el('span.badge', null, placeless.map((mark) => mark.name).join(', ')));
}
