// Tables of interfaces and of top talkers, for any page.
import { element, mark, table } from "../dom.js";
import { percent, rate, volume, whole } from "../numbers.js";

export const scrolling = (headings, rows, style) => element("div", { class: "scroll", tabindex: 0 }, table(headings, rows, { style }));
const unknown = () => element("span", { class: "muted", title: "Not known" }, "–");
const bar = (share) => element("meter", { min: 0, max: 100, value: share.toFixed(1), "aria-hidden": true });
const tenths = (share) => `${share.toFixed(share < 10 ? 1 : 0)}%`;

export function loadCell(load) {
  if (!load) return unknown();
  const share = load.utilisation === null ? [] : [bar(load.utilisation), element("span", { class: "share" }, tenths(load.utilisation))];
  return element("span", { class: "load" }, share, element("span", { class: "muted" }, rate(load.rate_bps)));
}

// The errors or discards of the directions given.
export function badCell(loads, what) {
  const known = loads.filter((load) => load && load[what] !== null);
  const count = known.reduce((sum, load) => sum + load[`${what.slice(0, -1)}_count`], 0);
  return !known.length ? unknown() : count ? [element("strong", {}, whole(count)), " ", element("span", { class: "muted" }, percent(Math.max(...known.map((load) => load[what]))))] : "0";
}

export const nameCell = ({ state, page, reason }, name, note) =>
  element("div", { class: "named" }, mark(state), element("div", {}, element("a", { href: page }, name), note ? [" ", element("span", { class: "muted" }, note)] : null, state === "ok" ? null : element("div", { class: "muted" }, reason)));

// Interfaces in the direction that a path takes through them.
export function endsTable(ends) {
  const row = (one) => [nameCell(one, `${one.router} ${one.name}`, one.way), loadCell(one[one.way]), badCell([one[one.way]], "errors"), badCell([one[one.way]], "discards")];
  return scrolling(["Interface", "Load", "Errors", "Discards"], ends.map(row), "ends");
}

// In a word or two, what is wrong at these ends of a link, if anything.
export function alarmOf(ends = []) {
  const one = ["critical", "warning"].map((state) => ends.find((end) => end.state === state)).find(Boolean);
  if (!one) return null;
  const load = one[one.way];
  const over = (what) => load[what] > (one.limits[what].warning ?? one.limits[what].critical ?? Infinity);
  return !load ? "down" : over("utilisation") ? `${tenths(load.utilisation)} full` : over("errors") ? "errors" : "discards";
}

export function topTable(heading, rows) {
  const row = ({ key, share, bytes: size }) => [key, volume(size), element("span", { class: "load" }, bar(share), element("span", { class: "share" }, tenths(share)))];
  return rows.length ? scrolling([heading, "Volume", "Share"], rows.map(row), "top-list") : element("p", { class: "muted" }, "None in this range.");
}
