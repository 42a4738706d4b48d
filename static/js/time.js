// Times and lengths of time, in words.
const DAY_MS = 86400000;

export const clockTime = (time) => `${new Date(time).toISOString().slice(11, 19)} UTC`;

// The date is left out while it is obvious.
export function moment(time) {
  const text = new Date(time).toISOString();
  const today = text.slice(0, 10) === new Date().toISOString().slice(0, 10);
  return `${today ? "" : `${text.slice(0, 10)} `}${text.slice(11, 16)} UTC`;
}

export function lasting(start, end = Date.now()) {
  const ms = Math.max(0, new Date(end) - new Date(start));
  const [seconds, minutes] = [Math.round(ms / 1000), Math.floor(ms / 60000)];
  if (seconds < 120) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  if (ms < 2 * DAY_MS) return `${Math.floor(minutes / 60)} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${Math.floor(ms / DAY_MS)} days`;
}

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
