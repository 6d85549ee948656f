// What a page reads of a clock that is not the machine's, and its seeded chance.
const getter = (owner, name, get) => Object.defineProperty(owner, name, { get, configurable: true });

function showTime(date, sinceLoad) {
  showDate(date);
  Performance.prototype.now = sinceLoad;
  const stamps = new WeakMap();
  getter(Event.prototype, 'timeStamp', function () {
    if (!stamps.has(this)) stamps.set(this, sinceLoad());
    return stamps.get(this);
  });
}

function showDate(date) {
  const NativeDate = Date;
  NativeDate.now = date;
  window.Date = NativeDate.prototype.constructor = new Proxy(NativeDate, {
    apply: () => String(new NativeDate(date())),
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length ? args : [date()], newTarget),
  });
  getter(Performance.prototype, 'timeOrigin', () => date() - performance.now());

  const formats = Intl.DateTimeFormat.prototype;
  const boundFormat = Object.getOwnPropertyDescriptor(formats, 'format').get;
  const { formatToParts } = formats;
  getter(formats, 'format', function () {
    return (when = date()) => apply(boundFormat, this, [])(when);
  });
  formats.formatToParts = function (when = date()) { return apply(formatToParts, this, [when]); };
  if (window.Temporal) {
    const { Now, Instant } = Temporal;
    Now.instant = () => Instant.fromEpochMilliseconds(date());
    Now.zonedDateTimeISO = (zone = Now.timeZoneId()) => Now.instant().toZonedDateTimeISO(zone);
    for (const kind of ['DateTime', 'Date', 'Time']) {
      Now[`plain${kind}ISO`] = (zone) => Now.zonedDateTimeISO(zone)[`toPlain${kind}`]();
    }
  }

  // Cookies expire by the real date, by which one that is meant to last would be gone at once.
  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, 'cookie');
  Object.defineProperty(Document.prototype, 'cookie', {
    ...cookie,
    set(text) {
      apply(cookie.set, this, [String(text).replace(/;\s*expires=([^;]+)/i, (whole, when) => {
        const seconds = Math.ceil((NativeDate.parse(when) - date()) / 1000);
        return Number.isNaN(seconds) ? whole : `; max-age=${seconds}`;
      })]);
    },
  });
}

// A counter, scrambled by multiplying and shifting.
function seedRandom(text) {
  let state = 0;
  for (const character of text) state = Math.imul(state, 1000003) + character.codePointAt(0) | 0;
  Math.random = () => {
    let bits = state = state + 0x9e3779b9 | 0;
    for (const factor of [0x85ebca6b, 0xc2b2ae35]) bits = Math.imul(bits ^ bits >>> 16, factor);
    return ((bits ^ bits >>> 16) >>> 0) / 2 ** 32;
  };
}
