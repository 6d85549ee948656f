// What every action on an element shares: finding it, and saying why it cannot be done.

class Refusal extends Error {}
const refuse = (why) => { throw new Refusal(why); };

function nameOf(element) {
  const marked = ancestor(element, (each) => bids.has(each));
  const text = textOf(element, 60);
  const bid = marked ? `[${bids.get(marked)}] ` : '';
  return `${bid}<${dom.localName(marked ?? element)}>${text && ` '${text}'`}`;
}

// Python calls it with a bid, and gets its result or `{ refusal }`.
function offer(name, act) {
  api[name] = (bid, ...args) => {
    try {
      const element = elements.get(bid);
      if (!element || !dom.isConnected(element)) refuse(`Could not find element with bid "${bid}".`);
      return act(element, ...args);
    } catch (error) {
      if (error instanceof Refusal) return { refusal: error.message.toWellFormed() };
      throw error;
    }
  };
}

function checkEnabled(element) {
  const isOff = closest(element, 'button:disabled, [aria-disabled="true"]');
  if (isOff || dom.matches(element, ':disabled')) refuse(`${nameOf(element)} is disabled.`);
}

// What keeps all of the page but itself from being used.
function checkNotInert(element) {
  const dialogs = roots.flatMap((root) => [...root.querySelectorAll('dialog:modal')]);
  if (dialogs.length && !dialogs.some((each) => holds(each, element))) {
    refuse(`${nameOf(element)} is behind the modal dialog ${nameOf(dialogs.at(-1))}.`);
  }
  const inert = closest(element, '[inert], dialog:modal');
  if (inert && !(inert instanceof HTMLDialogElement)) {
    refuse(`${nameOf(element)} is in a part of the page that is inert, as behind a dialog.`);
  }
}

function boxOf(element) {
  const { x, y, width, height } = dom.getBoundingClientRect(element);
  return [x, y, width, height];
}

offer('locate', (element) => ({ box: boxOf(element) }));
