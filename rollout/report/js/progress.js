// Success against the policy's version, with evaluations apart from the training's own episodes.
const SERIES = ['training', 'evaluation'];

function showProgress({ by }) {
  const points = by.version.rows.filter((each) => each.success !== null)
    .map((each) => ({ ...each, version: parseInt(each.value, 10), series: each.value.split(' ')[1] ?? 'training' }))
    .sort((a, b) => a.version - b.version);
  const [first, last] = [points[0]?.version, points.at(-1)?.version];
  byId('progress').parentElement.hidden = first === last;
  if (first === last) return;
  const x = ({ version }) => 10 + (980 * (version - first)) / (last - first);
  const y = (rate) => 155 - 150 * rate;
  const lines = SERIES.map((name) => points.filter((each) => each.series === name)).map((series, at) =>
    shape('g', { class: SERIES[at] }, [
      shape('polyline', { points: series.map((each) => `${x(each)},${y(each.success)}`).join(' ') }),
      ...series.flatMap((each) => [
        shape('path', { d: each.interval ? `M${x(each)} ${y(each.interval[0])}V${y(each.interval[1])}` : '' }),
        shape('circle', { cx: x(each), cy: y(each.success), r: 4 }, [shape('title', {},
          [`${each.series}, version ${each.version}: ${percent(each.success)} of ${count(each.episodes)}`])])])]));
  fill('progress', el('div.quiet', null, '100%'), shape('svg', { viewBox: '0 0 1000 160' }, lines),
    el('div.ends quiet', null, el('span', null, `0%, version ${first}`),
      el('span.legend', null, SERIES.map((name) => el(`span.${name}`, null, `● ${name}`))), el('span', null, `version ${last}`)));
}
