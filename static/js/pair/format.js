// Numbers and times as the page writes them. luxon is a global, from static/vendor.
import { zone } from "./view.js";

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const FOUR_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const short = (value) => THREE_DIGITS.format(value);
export const whole = (value) => WHOLE.format(value);
export const ms = (value) => `${FOUR_DIGITS.format(value)} ms`;
export const percent = (value) => `${short(value)}%`;
export function rate(bps) {
  const [size, unit] = bps >= 1e9 ? [1e9, "G"] : bps >= 1e6 || !bps ? [1e6, "M"] : [1e3, "k"];
  return `${short(bps / size)} ${unit}bit/s`;
}
export const duration = (seconds) => (seconds % 86400 ? luxon.Duration.fromObject({ seconds }, { locale: "en" }).rescale() : luxon.Duration.fromObject({ days: seconds / 86400 }, { locale: "en" })).toHuman();

export const zoned = (time, name = zone()) => luxon.DateTime.fromMillis(+new Date(time), { zone: name, locale: "en" });
export const stamp = (time) => zoned(time).toFormat("yyyy-MM-dd HH:mm:ss");
export const toField = (time) => zoned(time).toFormat("yyyy-MM-dd'T'HH:mm:ss");
export const fromField = (text, name = zone()) => +luxon.DateTime.fromISO(text, { zone: name });
export function period(start, end) {
  const [from, to] = [stamp(start), end && stamp(end)];
  return to ? `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}` : from;
}

const STEPS = { second: [5, 15, 30], minute: [1, 2, 5, 10, 15, 30], hour: [1, 2, 3, 6, 12], day: [1, 2, 4], week: [1, 2], month: [1, 2, 3, 6], year: [1, 2, 5, 50] };
const WITHIN = { second: "minute", minute: "hour", hour: "day", day: "day", week: "week", month: "year", year: "year" };
const LABELS = { second: "HH:mm:ss", minute: "HH:mm", hour: "HH:mm", day: "d MMM", week: "d MMM", month: "MMM yyyy", year: "yyyy" };

// Round times of the chosen zone. Worked out once, so that every graph has the same.
export function timeTicks(start, end, most) {
  const steps = Object.entries(STEPS).flatMap(([unit, counts]) => counts.map((count) => [unit, count]));
  const [unit, count] = steps.find(([name, n]) => (end - start) / luxon.Duration.fromObject({ [name]: n }).toMillis() <= most) ?? steps.at(-1);
  const ticks = [];
  for (let time = zoned(start).startOf(WITHIN[unit]); time <= end; time = time.plus({ [unit]: count })) {
    const midnight = LABELS[unit] === "HH:mm" && !time.hour && !time.minute;
    if (time >= start && time <= end) ticks.push({ value: +time, label: time.toFormat(midnight ? "d MMM" : LABELS[unit]) });
  }
  return ticks;
}
