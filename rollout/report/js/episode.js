// One episode, its broken attempts, and its group side by side.
const MEMBERS_WITH_PICTURES = 16;

// The scored attempt, or else the last that has steps.
const firstPlayOf = ({ plays }) =>
  (plays[0] ? 0 : Math.max(0, ...Object.keys(plays).filter((play) => plays[play].length)));

// What the arrow keys step through.
let stepping = null;

function move(by) {
  const step = stepping && stepping.step + by;
  if (stepping && step >= 0 && step < stepping.length) go({ ...stepping.where, step: (stepping.step = step) });
}

function outline(steps, current, changesFor) {
  return el('ol.outline', { start: 0 }, steps.filter((each) => each.action !== undefined).map((each) =>
    el('li', { ariaCurrent: each.step === current }, link(changesFor(each.step), each.action.slice(0, 120) || '(empty)'),
      each.action_error && el('span.failed', null, ' error'))));
}

function failuresView({ episode_id: episode, failures, plays }, shown) {
  return failures.map(({ attempt, kind, message, cause, actor, traceback }) => el('div.attempt', null,
    el('h3', null, `Attempt ${attempt} broke`, actor && ` on ${actor}`, cause && ` (cause: ${cause}) `,
      plays[attempt]?.length > 0 && attempt !== shown && link({ episode, play: attempt, step: null }, 'Show its steps')),
    el('pre.failed', null, `${kind}: ${message}`),
    traceback && foldable('Traceback', attempt === shown, el('pre', null, traceback))));
}

// An episode that was reached through an action error opens at that error.
const firstStepOf = (steps, { error }) => (error ? Math.max(0, steps.findIndex((each) => each.errorKind === error)) : 0);

async function episodeView(source, run, episode, at) {
  const play = +(at.play ?? firstPlayOf(episode));
  const steps = episode.plays[play] ?? [];
  const index = Math.max(0, Math.min(+(at.step ?? firstStepOf(steps, at)) || 0, steps.length - 1));
  const where = { episode: episode.episode_id, play: play || null };
  const step = steps[index] && await source.step(run, episode, play, index);
  const button = (label, by) => el('button', { disabled: !steps[index + by], onclick: () => move(by) }, label);
  const facts = [episode.episode_id, episode.stop_reason ?? episode.status,
    episode.reward === null ? 'no reward' : `reward ${fixed(episode.reward, 3)}`,
    episode.policy_version !== null && `policy version ${episode.policy_version}`];
  return {
    position: { where, step: index, length: steps.length },
    content: [
      el('p.goal', null, episode.goal ?? episode.task),
      quiet(facts.filter(Boolean).join(' · ')),
      el('p.quiet tags', null, episode.tags.map(([name, value]) => `${name}=${value}`).join(' · ')),
      failuresView(episode, play),
      step && [
        el('div.stepper', null, button('Previous', -1), button('Next', 1),
          el('button', { onclick: () => byId('episode').classList.toggle('wide') }, 'Zoom'),
          el('span.quiet', { title: 'The arrow keys step too' }, `step ${index} of ${steps.length - 1}`,
            play > 0 && ` of broken attempt ${play} `),
          play > 0 && episode.plays[0] && link({ ...where, play: null, step: null }, 'Show the scored attempt')),
        stepView(observationView(step), [
          actionView(step),
          foldable('All steps', false, outline(steps, index, (number) => ({ ...where, step: number }))),
        ]),
      ],
    ],
  };
}

async function memberView(source, run, member, shown, place) {
  const episode = place < MEMBERS_WITH_PICTURES && await source.episode(run, member.episode_id);
  const play = episode && firstPlayOf(episode);
  const steps = episode ? episode.plays[play] ?? [] : [];
  const index = Math.min(shown.step, steps.length - 1);
  const step = steps[index] && await source.step(run, episode, play, index);
  const where = { ...NO_EPISODE, episode: member.episode_id };
  return el('div', { ariaCurrent: member.episode_id === shown.where.episode },
    link(where, `#${member.episode_id.split('-').at(-1)}`), el(`span.${member.outcome}`, null, ` ${member.outcome}`),
    el('p', null, `advantage ${fixed(member.advantage, 2)} · reward ${fixed(member.reward, 3)}`),
    step?.screenshot && screen(step),
    outline(steps, index, (number) => ({ ...where, step: number })),
    episode === undefined && quiet('This file does not hold it.'));
}

async function groupView(source, run, { group, groupSize }, shown) {
  if (groupSize < 2) return [];
  const members = await Promise.all(group.map((each, place) => memberView(source, run, each, shown, place)));
  return [
    el('h3', null, `Its group of ${groupSize}, at step ${shown.step}`,
      group.length < groupSize && `: the first ${group.length}`,
      !group.some((each) => each.advantage) && '. No advantage differs from 0, so it teaches nothing'),
    el('div.members', null, members),
  ];
}
