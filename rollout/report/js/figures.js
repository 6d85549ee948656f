// A run's totals, rankings and config.
const COLOURS = ['#8b7be8', '#e0a83c', '#4d86f0', '#8c96a3'];

function duration(seconds) {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 120) return `${+seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function showHeadline({ name, setup, overall, throughput, by, groups }) {
  document.title = byId('name').textContent = name;
  const started = new Date(1000 * throughput.start).toLocaleString();
  const jump = (id, label) => el('button', { onclick: () => byId(id).parentElement.scrollIntoView() }, label);
  fill('about', throughput.seconds > 0 && started,
    by.error.rows.length > 0 && jump('errors', 'Action errors ↓'), by.cause.rows.length > 0 && jump('causes', 'Failures ↓'));
  fill('setup', Object.entries(setup).map(([key, value]) => el('span', null, el('span.quiet', null, `${key} `), value)));
  fill('headline', [
    ['Episodes', count(overall.episodes), `of ${counted(by.task.rows.length + by.task.more, 'task')}`],
    ['Success', successOf(overall), range(overall.interval)],
    ['Mean reward', fixed(overall.reward, 3), `in ${fixed(overall.steps, 1)} steps`],
    ['Failed, with no reward', count(overall.failed), [
      `${count(overall.retries)} retries`,
      overall.broke && `${count(overall.broke)} broke their environment`,
      overall.unexplained && `${count(overall.unexplained)} of unknown cause`,
    ].filter(Boolean).join(', ')],
    groups.count && ['Groups with no signal', examples('signal', 'none', count(groups.withoutSignal)),
      `of ${count(groups.count)}: every advantage is 0`],
  ].filter(Boolean).map(([label, value, note]) =>
    el('div', null, el('span.quiet', null, label), el('b', null, value), el('span.quiet', null, note))));
}

const tagNameOf = ({ value }) => value.split('=')[0];

function showRates({ by }, { split = 'task', sort = split === 'task' ? 'success' : 'value' }) {
  const ways = new Map([['task', 'task'], ...(by.version.rows.length ? [['version', 'policy version']] : []),
    ...by.tag.rows.map(tagNameOf).sort().map((name) => [`tag:${name}`, `tag ${name}`])]);
  const way = ways.has(split) ? split : 'task';
  fill('split', [...ways].map(([value, label]) => el('option', { value, selected: value === way }, label)));
  const facet = way.split(':')[0];
  const rows = by[facet].rows.filter((each) => facet !== 'tag' || `tag:${tagNameOf(each)}` === way);
  const [key, sign] = sort.startsWith('-') ? [sort.slice(1), -1] : [sort, 1];
  const compare = (a, b) => (typeof a === 'string' ? a.localeCompare(b, 'en', { numeric: true }) : (a > b) - (a < b));
  const heading = (label, field = label) => el('button', { onclick: () => go({ sort: sort === field ? `-${field}` : field }) },
    label + (field === key ? (sign > 0 ? ' ↑' : ' ↓') : ''));
  const interval = ({ success, interval: ends }) => ends && el('div.interval', { title: range(ends) },
    el('span', { style: { left: share(ends[0]), width: share(ends[1] - ends[0]) } }),
    el('i', { style: { left: share(success) } }));
  fill('tasks',
    row('th', [heading(ways.get(way), 'value'), heading('episodes'), heading('success'), '',
      heading('reward'), heading('steps'), heading('failed')]),
    rows.toSorted((a, b) => sign * compare(a[key], b[key])).map((each) => row('td', [
      examples(facet, each.value), count(each.episodes), successOf(each), interval(each),
      fixed(each.reward, 3), fixed(each.steps, 1), count(each.failed)])),
    by[facet].more > 0 && row('td', [`and ${count(by[facet].more)} more, ${{ task: 'which are no weaker', version: 'between these' }[facet] ?? 'with no more episodes'}`]));
}

function showThroughput({ rates, width, seconds }) {
  const peak = Math.max(...rates, 0);
  fill('throughput', rates.length < 3 ? quiet('The run was too short for a chart.') : [
    el('div.quiet', null, `${+peak.toPrecision(3)}`),
    el('div.bars', null, rates.map((rate, index) => el('span', {
      title: `${rate.toFixed(2)} a second, from ${duration(index * width)}`,
      style: { height: share(rate / peak) },
    }))),
    el('div.ends quiet', null, el('span', null, '0'), el('span', null, duration(seconds)))]);
}

function showProfile({ episodes, phases, waits, advice }, overall) {
  const costs = (heading, rows) => rows.length > 0 && table([heading, 'times', 'share', 'mean'],
    rows.map((each) => [each.name, count(each.count), percent(each.share), duration(each.seconds / each.count)]));
  fill('time', costs('phase', phases), costs('settling waited longest for', waits), advice.map((line) => el('p', null, line)),
    episodes < overall.episodes - overall.failed && quiet(`From ${count(episodes)} episodes. "rollout profile" reads them all.`));
}

// A run of an earlier format has no timings of its steps.
function showTime({ time, overall, profile }) {
  if (profile) return showProfile(profile, overall);
  const parts = Object.entries(time);
  const scored = Math.max(1, overall.episodes - overall.failed);
  const total = parts.reduce((sum, [, seconds]) => sum + seconds, 0) || 1;
  return fill('time',
    el('div.shares', null, parts.map(([, seconds], index) =>
      el('span', { style: { width: share(seconds / total), background: COLOURS[index] } }))),
    el('div.legend', null, parts.map(([name, seconds], index) => el('span', null,
      el('i', { style: { background: COLOURS[index] } }), `${name} ${duration(seconds / scored)}`))));
}

function showRanking(id, facet, { rows, more }, headings, cells, none) {
  fill(id, rows.length ? table(headings, rows.map((each) => [examples(facet, each.value, each.label), ...cells(each)]))
    : quiet(none), more > 0 && quiet(`There are ${count(more)} rarer kinds.`));
}

function showMisses({ by: { recording: { rows: [gaps] } }, profile }) {
  byId('misses').parentElement.hidden = !gaps;
  fill('misses', gaps && [
    el('p', null, examples('recording', gaps.value, counted(gaps.episodes, 'episode')), ` lacked an answer. Their success is ${successOf(gaps)}.`),
    profile?.misses.length > 0 && table(['address', 'times, in the sample'], profile.misses.map(([x, times]) => [x.slice(0, 120), count(times)]))]);
}

function showFigures(summary) {
  const { by, versions, config } = summary;
  const withSuccess = (each) => [count(each.episodes), successOf(each)];
  showHeadline(summary);
  showThroughput(summary.throughput);
  showTime(summary);
  showProgress(summary);
  showMisses(summary);
  showRanking('errors', 'error', by.error, ['such as', 'episodes', 'success'], withSuccess, 'No action had an error.');
  showRanking('stops', 'stop', by.stop, ['stop reason', 'episodes', 'success'], withSuccess, 'None is recorded.');
  showRanking('causes', 'cause', by.cause, ['such as', 'broken attempts', 'failed episodes'],
    (each) => [count(each.times), count(each.failed)], 'No attempt broke.');
  fill('config', versions.length ? versions.map((each) => quiet(Object.entries(each).map((x) => x.join(' ')).join(' · ')))
    : quiet('This run did not record its versions.'), foldable('config.yaml', false, el('pre', null, config)));
}
