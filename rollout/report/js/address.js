// All that is shown follows from the address, so it survives a reload, and Back works.
const FACETS = ['task', 'outcome', 'stop', 'version', 'tag', 'error', 'cause', 'signal', 'group', 'recording'];
const FILTERS = ['q', ...FACETS];
const without = (keys) => Object.fromEntries(keys.map((key) => [key, null]));
const NO_EPISODE = without(['episode', 'play', 'step']);
const NO_FILTER = without([...FILTERS, 'from']);

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressWith(changes) {
  const entries = Object.entries({ ...address(), ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value || value === 0))}`;
}

function go(changes, { replace = false } = {}) {
  location[replace ? 'replace' : 'assign'](addressWith(changes));
}

// Its address is made anew as it is used, since others may have changed the rest meanwhile.
function link(changes, ...children) {
  const renew = ({ currentTarget }) => { currentTarget.href = addressWith(changes); };
  return el('a', { href: addressWith(changes), onclick: renew, onpointerdown: renew }, children);
}

// It leads to the episodes that have this value, and opens the first of them.
function examples(facet, value, label = value) {
  const made = link({ ...NO_FILTER, ...NO_EPISODE, [facet]: value }, label);
  made.addEventListener('click', () => byId('episodes').scrollIntoView());
  return made;
}
