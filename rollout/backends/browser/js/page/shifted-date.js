// With the real clock, an archive's pages start at the date of their recording, and time runs on.
const realDate = Date.now;
api.shiftDate = (ms) => showDate(() => realDate() + ms);
