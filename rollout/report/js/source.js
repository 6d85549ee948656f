// A report holds its data, and the viewer asks its server. Both answer the same questions.
const PAGE_SIZE = 250;
const PATIENCE_MS = 15000;

function heldSource({ summary, episodes }) {
  const fits = (episode, filters) => {
    const words = [episode.task, episode.goal, episode.episode_id, ...episode.facets.tag].join('\n');
    return words.toLowerCase().includes((filters.q ?? '').toLowerCase()) &&
      FACETS.every((name) => !filters[name] || episode.facets[name].includes(filters[name]));
  };
  return {
    held: episodes.length,
    runs: new Map([['', summary.name]]),
    summary: async () => summary,
    async list(run, filters) {
      const rows = episodes.filter((each) => fits(each, filters));
      return { total: rows.length, rows: rows.slice(+(filters.from ?? 0)).slice(0, PAGE_SIZE) };
    },
    episode: async (run, id) => episodes.find((each) => each.episode_id === id),
    async step(run, episode, play, step) {
      const steps = episode.plays[play] ?? [];
      return steps[step] && { ...steps[step], pictures: Object.assign({}, ...steps.map((each) => each.pictures)) };
    },
  };
}

async function ask(path, query = {}, body = undefined, signal = undefined) {
  const sending = body && { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const reply = await (await fetch(`api/${path}?${new URLSearchParams(query)}`, { ...sending, signal })).json();
  if (reply?.error) throw new Error(reply.error);
  return reply;
}

function serverSource({ runs }) {
  const known = new Map();
  const remembered = (path, query) => {
    const key = JSON.stringify([path, query]);
    if (!known.has(key)) known.set(key, ask(path, query).catch((error) => { known.delete(key); throw error; }));
    if (known.size > 100) known.delete(known.keys().next().value);
    return known.get(key);
  };
  let versions;
  return {
    runs: new Map(runs),
    summary: (run) => remembered('summary', { run }),
    list: (run, filters) => remembered('episodes', { run, ...filters, count: PAGE_SIZE }),
    episode: (run, id) => remembered('episode', { run, id }),
    step: (run, { episode_id: id }, play, step) => remembered('step', { run, id, play, step }),
    compare: (a, b) => remembered('compare', { a, b }),
    async hasNews() {
      const before = versions;
      versions = String(await ask('versions', {}, undefined, AbortSignal.timeout(PATIENCE_MS)));
      if (versions !== before) known.clear();
      return versions !== before;
    },
  };
}
