// `rollout play`: a person chooses the actions.
const LEAST_DRAG = 6;
// Keys that follow each other within this time make one step.
const TYPING_MS = 400;
const PRESSED = ['Enter', 'Backspace', 'Delete', 'Escape'];

function startPlay({ tasks }) {
  let state;
  let isBusy = false;

  async function send(path, body) {
    if (isBusy) return;
    isBusy = true;
    byId('state').textContent = 'Waiting for the environment…';
    await reporting(async () => { state = await ask(path, {}, body); });
    isBusy = false;
    show();
  }
  const act = (action) => send('act', { action });

  const typed = [];
  let typing;
  function sendTyped() {
    if (isBusy) typing = setTimeout(sendTyped, TYPING_MS);
    else act(typed.splice(0).map(({ name, text }) => `${name}(${JSON.stringify(text)})`).join('\n'));
  }

  function followKeys(event) {
    const { key, target, ctrlKey, metaKey } = event;
    const name = [...key].length === 1 ? 'keyboard_type' : PRESSED.includes(key) && 'keyboard_press';
    if (!name || target !== document.body || ctrlKey || metaKey || state?.ending) return;
    event.preventDefault();
    if (name === 'keyboard_type' && typed.at(-1)?.name === name) typed.at(-1).text += key;
    else typed.push({ name, text: key });
    clearTimeout(typing);
    typing = setTimeout(sendTyped, TYPING_MS);
  }

  function followPointer(image) {
    const pointOf = ({ clientX, clientY }) => {
      const box = image.getBoundingClientRect();
      const shares = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
      return shares.map((x, axis) => Math.max(0, Math.min(state.now.size[axis] - 1, Math.round(x * state.now.size[axis]))));
    };
    image.onpointerdown = (down) => {
      if (down.button) return;
      document.activeElement.blur(); // so that keys go to the page that is played
      image.setPointerCapture(down.pointerId);
      image.onpointerup = (up) => {
        const isDrag = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > LEAST_DRAG;
        image.onpointerup = null;
        act(isDrag ? `${state.drag}(${[...pointOf(down), ...pointOf(up)].join(', ')})` : `${state.click}(${pointOf(down).join(', ')})`);
      };
    };
  }

  function show() {
    if (!state) return;
    const { now, last, steps, ending } = state;
    document.title = byId('name').textContent = state.task;
    [byId('task').value, byId('seed').value] = [state.task, state.seed];
    byId('about').textContent = [state.archive && `The site is recorded to ${state.archive} when you reset or stop`,
      state.output && `Episodes that end are stored in ${state.output}`].filter(Boolean).join('. ') || 'Nothing is stored';
    byId('goal').textContent = state.goal;
    byId('offered').textContent = state.actions;
    byId('state').textContent = ending ?? `${counted(steps.length, 'step')} so far, with a reward of ${fixed(state.total, 3)}`;
    for (const control of byId('act').elements) control.disabled = Boolean(ending);
    fill('played', stepView(observationView(now, true), last ? [
      actionView(last),
      titled('All steps', steps.map((action, at) => `${at}. ${action}`).join('\n')),
    ] : titled('Task info', now.task_info)));
    const image = byId('played').querySelector('img');
    if (image && !ending) followPointer(image);
  }

  fill('task', tasks.map((task) => el('option', null, task)));
  byId('restart').onsubmit = (event) => {
    event.preventDefault();
    send('reset', { task: byId('task').value, seed: +byId('seed').value });
  };
  byId('act').onsubmit = (event) => {
    event.preventDefault();
    if (isBusy) return;
    act(byId('action').value || 'noop(0)');
    byId('action').value = '';
  };
  byId('finish').onclick = () => act("end_episode('success')");
  addEventListener('keydown', followKeys);
  byId('play').hidden = false;
  send('state');
}
