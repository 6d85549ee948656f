// Shows what the address names, again whenever that or the run changes.
const POLL_MS = 1000;

// Why the last check for news failed. Until one succeeds, the page is no longer live.
let outage = '';

const troubleOf = (error) => (error.name === 'TimeoutError' || (error instanceof TypeError && /fetch|load/i.test(error.message))
  ? 'The server does not answer. Has it been stopped?' : error.message);

async function reporting(work) {
  try {
    await work();
    byId('trouble').textContent = outage;
  } catch (error) {
    byId('trouble').textContent = outage || troubleOf(error);
  }
}

function startViewer(source) {
  let turns = 0;
  // What each part of the page was last made from. The rest is left alone, with its scrolling.
  const shown = {};
  const ifChanged = (part, inputs, show) => {
    if (!shown[part]?.every((each, at) => each === inputs[at])) show();
    shown[part] = inputs;
  };
  const ids = [...source.runs.keys()];
  let hasScrolled = false;

  function known(id) {
    if (source.runs.has(id)) return id;
    byId('run').hidden = byId('compare').hidden = true;
    throw new Error('This link is to a run that this viewer was not given.');
  }

  function showRuns(run, isComparing) {
    const home = { ...without(Object.keys(address())), ...NO_FILTER, ...NO_EPISODE };
    const entry = (changes, label, isCurrent) => Object.assign(link({ ...home, ...changes }, label), { ariaCurrent: isCurrent });
    fill('runs', ids.length > 1 && [
      ids.map((id) => entry({ view: null, run: id }, source.runs.get(id), !isComparing && id === run)),
      entry({ view: 'compare', a: ids[0], b: ids[1] }, 'Compare', isComparing)]);
    [byId('run').hidden, byId('compare').hidden] = [isComparing, !isComparing];
  }

  async function showRun(run, at, isCurrent) {
    const filters = Object.fromEntries(Object.entries(at).filter(([key]) => key in NO_FILTER));
    const [summary, list] = await Promise.all([source.summary(run), source.list(run, filters)]);
    const id = at.episode ?? list.rows[0]?.episode_id;
    const episode = id && await source.episode(run, id);
    const view = episode && await episodeView(source, run, episode, at);
    if (!isCurrent()) return;
    stepping = view?.position;
    ifChanged('figures', [summary], () => showFigures(summary));
    ifChanged('rates', [summary, at.split, at.sort], () => showRates(summary, at));
    ifChanged('list', [summary, JSON.stringify(filters), id], () => showList(list, at, id, source, summary));
    const place = JSON.stringify([run, id, stepping, episode?.groupSize]);
    const absent = source.held === undefined ? 'This run has no episode' : 'This file does not hold the episode';
    ifChanged('episode', [place], () => fill('episode', view ? view.content : id && quiet(`${absent} ${id}.`)));
    if (at.episode && !hasScrolled) byId('episode').scrollIntoView();
    hasScrolled = true;
    const group = episode ? await groupView(source, run, episode, view.position) : [];
    if (isCurrent()) ifChanged('group', [place], () => fill('group', group));
  }

  async function show() {
    const [turn, at] = [++turns, address()];
    const isComparing = at.view === 'compare' && ids.length > 1;
    // So that any address which is copied names its run.
    if (!at.run && ids[0]) history.replaceState(null, '', addressWith({ run: ids[0] }));
    const run = (ids[0] && at.run) || ids[0];
    showRuns(run, isComparing);
    if (!isComparing) return showRun(known(run), at, () => turn === turns);
    const pair = [at.a ?? ids[0], at.b ?? ids[1]].map(known);
    const comparison = await source.compare(...pair);
    [stepping, shown.figures] = [null, null];
    if (turn === turns) showComparison(comparison, source.runs, pair);
  }

  async function follow() {
    const before = outage;
    const hasNews = await source.hasNews().then((news) => { outage = ''; return news; }, (error) => {
      outage = `${troubleOf(error)} This page is no longer live.`;
    });
    document.body.classList.toggle('stale', Boolean(outage));
    if (outage) byId('trouble').textContent = outage;
    else if (hasNews || before) await reporting(show);
    setTimeout(follow, POLL_MS);
  }

  watchFilters();
  addEventListener('hashchange', () => reporting(show));
  if (source.hasNews) follow();
  else reporting(show);
}

addEventListener('DOMContentLoaded', () => {
  const data = JSON.parse(byId('data').textContent);
  if (data.tasks) startPlay(data);
  else startViewer(data.episodes ? heldSource(data) : serverSource(data));
});
