// Times as the page writes them. luxon is a global, from static/vendor.
import { zone } from "./view.js";

export const duration = (seconds) => (seconds % 86400 ? luxon.Duration.fromObject({ seconds }, { locale: "en" }).rescale() : luxon.Duration.fromObject({ days: seconds / 86400 }, { locale: "en" })).toHuman();

export const zoned = (time, name = zone()) => luxon.DateTime.fromMillis(+new Date(time), { zone: name, locale: "en" });
export const stamp = (time) => zoned(time).toFormat("yyyy-MM-dd HH:mm:ss");
export const toField = (time) => zoned(time).toFormat("yyyy-MM-dd'T'HH:mm:ss");
export const fromField = (text, name = zone()) => +luxon.DateTime.fromISO(text, { zone: name });
export function period(start, end) {
  const [from, to] = [stamp(start), end && stamp(end)];
  return to ? `${from} to ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}` : from;
}
