// Playwright's driver loads this before its own code. It gives us a second DevTools connection
// through the pipe on which Playwright talks to Chromium. A DevTools port would be open to every
// user of the machine, whereas our end of the relay is a socket in a private folder.

const childProcess = require('node:child_process');
const net = require('node:net');
const { PassThrough } = require('node:stream');
const { Frames } = require('./frames.js');

// As in devtools.py. The first of our calls opens our session with the browser.
const FIRST_ID = 1e9;
const FRAME_ID = FIRST_ID - 1;
// Every party writes `id` and `method` first and `sessionId` last, so few messages need parsing.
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
  const text = (start, end) =>
    (typeof message === 'string' ? message.slice(start, end) : message.latin1Slice(start, end));
  const head = text(0, Math.min(message.length, 200));
  const [, id, method] = HEAD.exec(head);
  const session = SESSION.exec(text(Math.max(0, message.length - 64), message.length))?.[1];
  return { id: id && Number(id), method, session, head };
}

const parse = (message) => JSON.parse(message.subarray(0, -1));

// One write for all the messages that come together.
function batched(stream, write = stream.write.bind(stream)) {
  return (message) => {
    if (!stream.writableCorked) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    write(message);
  };
}

function relay(browser, path, isOnDemand) {
  const [, , , input, output] = browser.stdio;
  const forPlaywright = browser.stdio[4] = new PassThrough();
  const [toBrowser, toPlaywright] = [batched(input), batched(forPlaywright)];
  let [socket, toUs, ourBrowserSession] = [null, null, null];
  // Each tab is { ours, playwrights, frames }, by its target and by either of those two sessions.
  const tabs = new Map();
  const allFrames = new Set();
  // It may come to Python's whole group, and tasks need their pages to tear down. The driver ends
  // when Python does.
  process.on('SIGTERM', () => {});

  function attach({ sessionId, targetInfo: { targetId, type } }, side) {
    const tab = tabs.get(targetId) ?? {};
    if (type !== 'page' || tab[side]) return;
    tab[side] = sessionId;
    tabs.set(targetId, tab).set(sessionId, tab);
    if (!isOnDemand || side !== 'ours') return;
    const call = JSON.stringify({ id: FRAME_ID, method: 'HeadlessExperimental.beginFrame', sessionId });
    tab.frames = new Frames(() => toBrowser(`${call}\0`), toBrowser, allFrames);
  }

  function detach({ sessionId, targetId }) {
    const tab = tabs.get(sessionId);
    tabs.delete(sessionId);
    if (tab?.ours === sessionId) tab.frames?.close();
    if (tab && !tabs.has(tab.ours) && !tabs.has(tab.playwrights)) tabs.delete(targetId);
  }

  function onEvent(message, { method, session, head }) {
    const tab = tabs.get(session);
    const isOurs = Boolean(session) && (session === ourBrowserSession || session === tab?.ours);
    if (DROPPED_EVENTS.has(method) && (isOurs || session === tab?.playwrights)) return;
    if (!session || session === ourBrowserSession) {
      const side = isOurs ? 'ours' : 'playwrights';
      if (method === 'Target.attachedToTarget') attach(parse(message).params, side);
      if (method === 'Target.detachedFromTarget') detach(parse(message).params);
    } else if (isOurs && method === 'Runtime.bindingCalled') {
      if (head.includes('"payload":"frame"')) return void tab.frames?.ask();
    } else if (!isOurs && tab?.ours && COPIED_EVENTS.has(method)) {
      toUs(message.subarray(0, message.lastIndexOf(session)));
      toUs(`${tab.ours}"}\0`);
    }
    (isOurs ? toUs : toPlaywright)(message);
  }

  function onCall(message) {
    const call = envelope(message);
    const frames = tabs.get(call.session)?.frames;
    if (call.method === 'Rollout.paceFrames') frames?.pace(parse(message).params);
    else if (frames) frames.pass(call, message);
    else toBrowser(message);
  }

  // Playwright writes each message as text, and then its zero byte.
  input.write = (text) => text === '\0' || onCall(`${text}\0`);
  const server = net.createServer((connection) => {
    server.close();
    socket = connection.on('error', () => {});
    toUs = batched(socket);
    eachMessage(socket, onCall);
  }).listen(path).unref();
  eachMessage(output, (message) => {
    const parts = envelope(message);
    const { id, session } = parts;
    if (!id) return onEvent(message, parts);
    if (id === FIRST_ID) ourBrowserSession = parse(message).result.sessionId;
    tabs.get(session)?.frames?.noteAnswer(id, id === FRAME_ID);
    if (id !== FRAME_ID) (id >= FIRST_ID ? toUs : toPlaywright)(message);
    return undefined;
  });
  output.on('error', () => {}).on('close', () => {
    server.close();
    tabs.forEach((tab) => tab.frames?.close());
    socket?.end();
    forPlaywright.end();
  });
}

const { spawn } = childProcess;
childProcess.spawn = (command, args, options) => {
  const child = spawn(command, args, options);
  const path = options?.env?.ROLLOUT_DEVTOOLS_SOCKET;
  if (path && child.pid) relay(child, path, args.includes('--enable-begin-frame-control'));
  return child;
};
