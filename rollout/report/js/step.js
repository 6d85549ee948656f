// One step: what the agent saw, what it did, and what came of that.

function treeChanges({ changes, isTreeSame }) {
  if (!changes) return null;
  const part = ({ lines, total }, sign, kind) => [
    lines.map((line) => el(`div.${kind}`, null, `${sign} ${line}`)),
    total > lines.length && el('div.quiet', null, `and ${count(total - lines.length)} more`),
  ];
  const [come, gone] = changes;
  return [el('h3', null, 'What changed in the tree'), come.total || gone.total
    ? el('pre.changes', null, part(come, '+', 'solved'), part(gone, '-', 'failed')) : quiet(isTreeSame ? 'Nothing.' : 'Only the order of its lines.')];
}

// The action is drawn on the newest picture too, if that has the screen's shape.
function givenView(addresses, { pictures = {}, size, marks }) {
  return el('div.given', null, addresses.map((address, at) => {
    const picture = pictures[address];
    if (!picture?.size) return quiet('A picture that is not held here.');
    const [width, height] = picture.size;
    const isScreen = size && at === addresses.length - 1 && Math.abs((width * size[1]) / (height * size[0]) - 1) < 0.1;
    return el('figure', null, screen(isScreen ? { ...picture, size, marks } : picture), quiet(`${width} × ${height}`));
  }));
}

function callView(step, { thought, reply, prompt, usage, given }, index) {
  const of = step.calls.length > 1 ? ` (call ${index + 1} of ${step.calls.length})` : '';
  return [
    given.length > 0 && [el('h3', null, `Pictures that the model was given${of}`), givenView(given, step)],
    titled(`Model's thought${of}`, thought),
    titled(`Model's reply${of}`, reply),
    prompt && foldable(`Prompt${of}`, false, el('pre', null, prompt), quiet(usage)),
  ];
}

function actionView(step) {
  const { action, marks = [], reward } = step;
  const parts = [...Object.entries(step.reward_components ?? {}), ['step total', reward]];
  return [
    (step.calls ?? []).map((call, index) => callView(step, call, index)),
    titled('Policy info', step.policy_info),
    titled('Prompt shortened', step.prompt_shortened),
    titled('Action', action !== undefined && (action || '(empty)')),
    titled('Target', marks.flatMap((mark) => mark.lines ?? []).join('\n')),
    marks.some((mark) => mark.scrolled) && quiet('The page was scrolled first. The dashed box is where the target was then.'),
    titled('Action error', step.action_error, 'pre.failed'),
    titled('Not in the recording', step.unrecorded?.join('\n')),
    reward === undefined
      ? quiet(action === undefined ? 'The final observation.' : 'The attempt broke here.')
      : [el('h3', null, 'Reward'), el('table', null, parts.map(([x, value]) => row('td', [x, fixed(value, 3)])))],
    titled('Reward info', step.reward_info),
    titled('Task info', step.task_info),
    titled('Expected', step.judging !== '{}' && step.judging),
    treeChanges(step),
  ];
}

const observationView = (step, isTreeOpen = !step.screenshot) => [
  step.screenshot && screen(step),
  step.isPartial && quiet('Part of this step is left out, to keep the file small. "rollout view" shows it.'),
  quiet(step.url),
  step.axtree_txt && foldable('Tree', isTreeOpen, el('pre', null, step.axtree_txt)),
];

const stepView = (seen, acted) => el('div.step', null, el('div', null, seen), el('div', null, acted));
