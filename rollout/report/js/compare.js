// Two runs, by task, with the problems that only one of them solved.

function showComparison({ figures, difference, tasks, moreTasks, only }, runs, pair) {
  document.title = byId('name').textContent = pair.map((run) => runs.get(run)).join(' and ');
  byId('about').textContent = '';
  const choice = (key, chosen) => el('select', { ariaLabel: `Run ${key}`, onchange: ({ target }) => go({ [key]: target.value }) },
    [...runs].map(([value, name]) => el('option', { value, selected: value === chosen }, name)));
  const open = (run, changes, label) => link({ ...NO_FILTER, ...NO_EPISODE, view: null, run, ...changes }, label);
  const rate = (task, side) => (task.totals[side]
    ? open(pair[side], { task: task.task }, `${successOf(task.totals[side])} of ${count(task.totals[side].episodes)}`) : '–');
  const problems = ({ total, rows }, side) => el('section', null,
    el('h2', null, `Solved only by ${runs.get(pair[side])}: ${counted(total, 'problem')}`),
    el('div.scrolls', null, rows.length > 0 && table(['task', 'seed', ...pair.map((run) => runs.get(run))], rows.map((each) =>
      [each.task, String(each.seed), ...each.episodes.map((episode, at) =>
        open(pair[at], { episode }, at === side ? 'solved' : 'unsolved'))]))),
    total > rows.length && quiet(`These are the first ${rows.length}.`));
  const points = (value) => `${value > 0 ? '+' : ''}${fixed(100 * value, 1)}`;
  const tries = Object.keys(figures[0].pass_at).filter((k) => figures.some((each) => each.pass_at[k] !== null));
  const cells = (each, side) => [runs.get(pair[side]), ...[each.problems, each.episodes, each.lost].map(count),
    ...[each.success, ...tries.map((k) => each.pass_at[k])].map(percent),
    fixed(each.steps, 1), fixed(each.prompt_tokens, 0), fixed(each.completion_tokens, 0)];
  fill('compare',
    el('section', { id: 'overall' }, el('h2', null, 'Overall'),
      quiet('Of a training, only its newest evaluation counts on this page.'),
      table(['run', 'problems', 'episodes', 'lost', 'success', ...tries.map((k) => `pass@${k}`), 'steps', 'tokens in', 'tokens out'], figures.map(cells)),
      el('p', null, difference.value === null ? 'The runs share no scored problem.' : [
        `The second less the first: ${points(difference.value)} points of success over ${counted(difference.problems, 'shared problem')}`,
        difference.interval && ` (95% interval: ${difference.interval.map(points).join(' to ')})`, '.'])),
    el('section', { id: 'by-task' }, el('h2', null, 'Success by task of ', choice('a', pair[0]), ' and ', choice('b', pair[1])),
      el('div.scrolls', null, table(['task', ...pair.map((run) => runs.get(run)), 'difference'], tasks.map((each) =>
        [each.task, rate(each, 0), rate(each, 1), (each.difference > 0 ? '+' : '') + percent(each.difference)]))),
      moreTasks > 0 && quiet(`There are ${count(moreTasks)} more, which differ less.`)),
    el('div.halves', null, only.map(problems)));
}
