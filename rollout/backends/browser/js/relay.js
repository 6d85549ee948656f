// Playwright's driver loads this before its own code. It gives us a second DevTools connection
// through the pipe on which Playwright talks to Chromium. A DevTools port would be open to every
// user of the machine, whereas our end of the relay is a socket in a private folder.

const childProcess = require('node:child_process');
const net = require('node:net');
const { PassThrough } = require('node:stream');

// As in devtools.py. The first of our calls opens our session with the browser.
const FIRST_ID = 1e9;
// Later connections are guests: agents with a DevTools address. Their calls are numbered anew.
const FIRST_GUEST_ID = 2e9;
const GUEST_IDS = 1e8;
// Chromium writes `id` and `method` first and `sessionId` last, so few messages need parsing.
const HEAD = /^\{(?:"id":(\d+),?)?(?:"method":"([\w.]+)")?/;
const SESSION = /"sessionId":"(\w+)"\}\0?$/;
// Playwright has enabled this domain, and to enable it again would double Chromium's work for it.
const COPIED_EVENTS = new Set(['requestWillBeSent', 'responseReceived', 'loadingFinished',
  'loadingFailed', 'webSocketCreated'].map((name) => `Network.${name}`));
// Nobody listens for these, of which there are many.
const DROPPED_EVENTS = new Set(['Network.dataReceived', 'Network.resourceChangedPriority',
  'Network.policyUpdated', 'DOMStorage.domStorageItemUpdated', 'DOMStorage.domStorageItemRemoved']);

// Calls `handle` with each whole message, its closing zero byte included.
function eachMessage(stream, handle) {
  let pieces = [];
  stream.on('data', (chunk) => {
    let start = 0;
    for (let end; (end = chunk.indexOf(0, start) + 1); start = end, pieces = []) {
      const last = chunk.subarray(start, end);
      handle(pieces.length ? Buffer.concat([...pieces, last]) : last);
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start));
  });
}

function envelope(message) {
  const [, id, method] = HEAD.exec(message.latin1Slice(0, Math.min(message.length, 200)));
  const session = SESSION.exec(message.latin1Slice(Math.max(0, message.length - 64)))?.[1];
  return { id: id && Number(id), method, session };
}

const parse = (message) => JSON.parse(message.subarray(0, -1));

// One write for all the messages that come together.
function batched(stream) {
  return (message) => {
    if (!stream.writableCorked) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    stream.write(message);
  };
}

function relay(browser, path) {
  const [, , , input, output] = browser.stdio;
  const forPlaywright = browser.stdio[4] = new PassThrough();
  const toPlaywright = batched(forPlaywright);
  let [socket, toUs, ourBrowserSession] = [null, null, null];
  // Each tab is { ours, playwrights }, by its target and by either of those two sessions.
  const tabs = new Map();
  // It may come to Python's whole group, and tasks need their pages to tear down. The driver ends
  // when Python does.
  process.on('SIGTERM', () => {});

  function attach({ sessionId, targetInfo: { targetId, type } }, side) {
    const tab = tabs.get(targetId) ?? {};
    if (type !== 'page' || tab[side]) return;
    tab[side] = sessionId;
    tabs.set(targetId, tab).set(sessionId, tab);
  }

  function detach({ sessionId, targetId }) {
    const tab = tabs.get(sessionId);
    tabs.delete(sessionId);
    if (tab && !tabs.has(tab.ours) && !tabs.has(tab.playwrights)) tabs.delete(targetId);
  }

  // By session, and by the id of each call that is under way: the guest's { socket, sessions }.
  const guestSessions = new Map();
  const guestCalls = new Map();
  let guestCount = 0;

  function callAsGuest(guest, call) {
    const id = FIRST_GUEST_ID + (guestCount++ % GUEST_IDS);
    guestCalls.set(id, { guest, id: call.id, opens: !call.sessionId });
    input.write(`${JSON.stringify({ ...call, id })}\0`);
  }

  function own(guest, session) {
    guestSessions.set(session, guest);
    guest.sessions.push(session);
  }

  function welcome(connection) {
    const guest = { socket: connection.on('error', () => {}), sessions: [] };
    eachMessage(connection, (message) => {
      const call = parse(message);
      if (!guest.sessions.length || guestSessions.get(call.sessionId) === guest) return callAsGuest(guest, call);
      const error = { code: -32001, message: 'Session with given id not found.' };
      return connection.write(`${JSON.stringify({ id: call.id, error })}\0`);
    });
    connection.on('close', () => {
      const [sessionId] = guest.sessions;
      if (sessionId) callAsGuest(guest, { method: 'Target.detachFromTarget', params: { sessionId } });
      guest.sessions.forEach((each) => guestSessions.delete(each));
    });
  }

  function answerGuest(message, ourId) {
    const { guest, id, opens } = guestCalls.get(ourId);
    guestCalls.delete(ourId);
    if (guest.socket.destroyed) return;
    if (opens) own(guest, parse(message).result.sessionId);
    guest.socket.write(`{"id":${JSON.stringify(id ?? null)}`);
    guest.socket.write(message.subarray(`{"id":${ourId}`.length));
  }

  function onEvent(message, { method, session }) {
    const guest = guestSessions.get(session);
    if (guest) {
      if (method === 'Target.attachedToTarget') own(guest, parse(message).params.sessionId);
      guest.socket.write(message);
      return;
    }
    const tab = tabs.get(session);
    const isOurs = Boolean(session) && (session === ourBrowserSession || session === tab?.ours);
    if (DROPPED_EVENTS.has(method) && (isOurs || session === tab?.playwrights)) return;
    if (!session || session === ourBrowserSession) {
      const side = isOurs ? 'ours' : 'playwrights';
      if (method === 'Target.attachedToTarget') attach(parse(message).params, side);
      if (method === 'Target.detachedFromTarget') detach(parse(message).params);
    } else if (!isOurs && tab?.ours && COPIED_EVENTS.has(method)) {
      toUs(message.subarray(0, message.lastIndexOf(session)));
      toUs(`${tab.ours}"}\0`);
    }
    (isOurs ? toUs : toPlaywright)(message);
  }

  const server = net.createServer((connection) => {
    if (socket) return welcome(connection);
    socket = connection.on('error', () => {});
    toUs = batched(socket);
    return eachMessage(socket, (message) => input.write(message));
  }).listen(path).unref();
  eachMessage(output, (message) => {
    const parts = envelope(message);
    const { id } = parts;
    if (!id) return onEvent(message, parts);
    if (id >= FIRST_GUEST_ID) return answerGuest(message, id);
    if (id === FIRST_ID) ourBrowserSession = parse(message).result.sessionId;
    return (id >= FIRST_ID ? toUs : toPlaywright)(message);
  });
  output.on('error', () => {}).on('close', () => {
    server.close();
    socket?.end();
    guestSessions.forEach((guest) => guest.socket.end());
    forPlaywright.end();
  });
}

const { spawn } = childProcess;
childProcess.spawn = (command, args, options) => {
  const child = spawn(command, args, options);
  const path = options?.env?.ROLLOUT_DEVTOOLS_SOCKET;
  if (path && child.pid) relay(child, path);
  return child;
};
