// Everything from the run becomes a text node, never markup.
'use strict';
const COLOURS = ['#8b7be8', '#e0a83c', '#4d86f0', '#8c96a3'];
const byId = (id) => document.getElementById(id);

function el(name, properties, ...children) {
  const [tag, className] = name.split('.');
  const { style = {}, ...rest } = properties ?? {};
  const element = Object.assign(document.createElement(tag), className && { className }, rest);
  Object.assign(element.style, style);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const count = (value) => value.toLocaleString('en');
const fixed = (value, digits) => value?.toFixed(digits) ?? '–';
const percent = (value) => (value === null ? '–' : `${+(100 * value).toFixed(1)}%`);
const range = (interval) => interval?.map(percent).join(' to ') ?? '';
const share = (value) => `${100 * value}%`;
const row = (tag, cells) => el('tr', null, cells.map((cell) => el(tag, null, cell)));
const outcomeOf = ({ status, success }) =>
  (status === 'failed' ? 'failed' : success ? 'solved' : 'unsolved');

const tagsOf = ({ tags }) => (tags ?? []).map(([name, value]) => `${name}=${value}`).join(' · ');

const successOf = ({ success, ofAll }) =>
  percent(success) + (success === null || success === ofAll ? '' : ` (${percent(ofAll)} of all)`);

function duration(seconds) {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 120) return `${+seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function showHeadline({ name, policy, overall, throughput, tasks }) {
  document.title = byId('name').textContent = name;
  const started = new Date(1000 * throughput.start).toLocaleString();
  byId('about').textContent = `policy ${policy}${throughput.seconds ? ` · ${started}` : ''}`;
  byId('headline').append(...[
    ['Episodes', count(overall.episodes), `of ${tasks.length} task${tasks.length === 1 ? '' : 's'}`],
    ['Success', successOf(overall), range(overall.interval)],
    ['Mean reward', fixed(overall.reward, 3), `in ${fixed(overall.steps, 1)} steps`],
    ['Failed, with no reward', count(overall.failed), [
      `${count(overall.retries)} retries`,
      overall.broke && `${count(overall.broke)} broke their environment`,
      overall.unexplained && `${count(overall.unexplained)} of unknown cause`,
    ].filter(Boolean).join(', ')],
  ].map(([label, value, note]) =>
    el('div', null, el('span.quiet', null, label), el('b', null, value), el('span.quiet', null, note))));
}

function showTasks(tasks, key = 'name', sign = 1) {
  const heading = (label, by = label) => el('button', {
    onclick: () => showTasks(tasks, by, by === key ? -sign : 1),
  }, label + (by === key ? (sign > 0 ? ' ↑' : ' ↓') : ''));
  const interval = ({ success, interval: ends }) => ends && el('div.interval', { title: range(ends) },
    el('span', { style: { left: share(ends[0]), width: share(ends[1] - ends[0]) } }),
    el('i', { style: { left: share(success) } }));
  const sorted = tasks.toSorted((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])));
  byId('tasks').replaceChildren(
    row('th', [heading('task', 'name'), heading('episodes'), heading('success'), '',
      heading('reward'), heading('steps'), heading('failed')]),
    ...sorted.map((task) => row('td', [task.name, count(task.episodes), successOf(task),
      interval(task), fixed(task.reward, 3), fixed(task.steps, 1), count(task.failed)])));
}

function showThroughput({ rates, width, seconds }) {
  if (rates.length < 3) {
    byId('throughput').append(el('p.quiet', null, 'The run was too short for a chart.'));
    return;
  }
  const peak = Math.max(...rates, 0);
  byId('throughput').append(
    el('div.quiet', null, `${+peak.toPrecision(3)}`),
    el('div.bars', null, rates.map((rate, index) => el('span', {
      title: `${rate.toFixed(2)} a second, from ${duration(index * width)}`,
      style: { height: share(rate / peak) },
    }))),
    el('div.ends quiet', null, el('span', null, '0'), el('span', null, duration(seconds))));
}

function showTime({ time, overall }) {
  const parts = Object.entries(time);
  const scored = Math.max(1, overall.episodes - overall.failed);
  const total = parts.reduce((sum, [, seconds]) => sum + seconds, 0) || 1;
  byId('time').append(
    el('div.shares', null, parts.map(([, seconds], index) =>
      el('span', { style: { width: share(seconds / total), background: COLOURS[index] } }))),
    el('div.legend', null, parts.map(([name, seconds], index) => el('span', null,
      el('i', { style: { background: COLOURS[index] } }), `${name} ${duration(seconds / scored)}`))));
}

function showCauses(causes) {
  byId('causes').append(causes.length ? el('table', null,
    row('th', ['kind', 'cause', 'broken attempts', 'failed episodes']),
    causes.map((x) => row('td', [x.kind, x.message, count(x.attempts), count(x.episodes)])),
  ) : el('p.quiet', null, 'No attempt broke.'));
}

function screen({ screenshot, size, target_box: box }) {
  const image = el('img', { src: screenshot, alt: 'The screen' });
  const frame = el('div.screen', null, image);
  image.onload = () => {
    if (!box) return;
    const [left, top, width, height] =
      box.map((value, index) => share(value / size[index % 2]));
    frame.append(el('div.target', { style: { left, top, width, height } }));
  };
  return frame;
}

function stepView(step, treeOpen) {
  const text = (title, value, kind = 'pre') => (value ? [el('h3', null, title), el(kind, null, value)] : []);
  const tree = step.axtree_txt && el('details', { open: treeOpen || !step.screenshot },
    el('summary', null, 'Tree'), el('pre', null, step.axtree_txt));
  const acted = step.action !== undefined;
  const components = Object.entries(step.reward_components ?? {});
  return el('div.step', null,
    el('div', null, step.screenshot && screen(step), el('p.quiet', null, step.url), tree),
    el('div', null,
      text('Model\'s reply', step.response),
      (step.calls ?? []).flatMap((call, index, all) => {
        const of = all.length > 1 ? ` (call ${index + 1} of ${all.length})` : '';
        return [
          ...text(`Model's reasoning${of}`, call.reasoning),
          ...text(`Model's reply${of}`, call.response),
          call.messages && el('details.prompt', null, el('summary', null, `Prompt${of}`),
            el('pre', null, [call.messages, call.usage].filter(Boolean).join('\n\n'))),
        ];
      }),
      text('Policy info', step.policy_info),
      text('Prompt shortened', step.prompt_shortened),
      text('Action', acted && (step.action || '(empty)')),
      text('Action error', step.action_error, 'pre.failed'),
      text('Not in the recording', step.unrecorded?.join('\n')),
      step.reward !== undefined ? [el('h3', null, 'Reward'), el('table', null,
        [...components, ['step total', step.reward]].map(([x, value]) => row('td', [x, fixed(value, 3)])),
      )] : el('p.quiet', null, acted ? 'The attempt broke here.' : 'The final observation.'),
      text('Reward info', step.reward_info),
      text('Task info', step.task_info)));
}

function startViewer({ episodes, overall }) {
  let [current, index] = [episodes[0], 0];
  if (episodes.length < overall.episodes) {
    byId('sampled').textContent = `a sample of ${episodes.length}, across tasks and outcomes; ` +
      '"rollout report RUN EPISODE_ID" adds any other';
  }
  const move = (by) => {
    if (current?.steps[index + by]) index += by;
    showEpisode();
  };
  function showEpisode() {
    if (!current) return;
    const { steps, goal, failure } = current;
    const treeOpen = document.querySelector('details')?.open;
    const button = (label, by) =>
      el('button', { disabled: !steps[index + by], onclick: () => move(by) }, label);
    const reward = failure ? 'no reward' : `reward ${fixed(current.total_reward, 3)}`;
    byId('episode').replaceChildren(
      el('p.goal', null, goal ?? current.task),
      el('p.quiet', null, `${current.episode_id} · ${current.stop_reason ?? current.status} · ${reward}`),
      el('p.quiet tags', null, tagsOf(current)),
      ...(failure ? [el('pre.failed', null, current.traceback ? `${failure}\n\n${current.traceback}` : failure)] : []),
      ...(!steps.length ? [] : [
        el('div.stepper', null, button('Previous', -1), button('Next', 1),
          el('span.quiet', { title: 'The arrow keys step too' }, `step ${index} of ${steps.length - 1}`)),
        stepView(steps[index], treeOpen),
      ]));
  }
  const entries = episodes.map((episode) => el('button', {
    onclick: () => {
      [current, index] = [episode, 0];
      showList();
      showEpisode();
    },
  }, el('span', null, episode.task, el('span.quiet', null, ` seed ${episode.seed}`)),
  el(`span.${outcomeOf(episode)}`, null, outcomeOf(episode))));
  function showList() {
    const [words, outcome] = [byId('filter').value.toLowerCase(), byId('outcome').value];
    episodes.forEach((episode, at) => {
      const fits = `${episode.task} ${episode.goal} ${episode.episode_id} ${tagsOf(episode)}`
        .toLowerCase().includes(words);
      entries[at].style.display = fits && (!outcome || outcome === outcomeOf(episode)) ? '' : 'none';
      entries[at].ariaCurrent = episode === current;
    });
  }
  byId('list').append(...entries);
  byId('filter').oninput = byId('outcome').onchange = showList;
  addEventListener('keydown', ({ key, target }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && !target.matches('input, select')) move(by);
  });
  showList();
  showEpisode();
}

addEventListener('DOMContentLoaded', () => {
  const data = JSON.parse(byId('data').textContent);
  showHeadline(data);
  showTasks(data.tasks);
  showThroughput(data.throughput);
  showTime(data);
  showCauses(data.causes);
  startViewer(data);
});
