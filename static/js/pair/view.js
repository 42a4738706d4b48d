// What the page shows, all of which is in its URL.
import { firstData, query } from "../dom.js";

export const first = firstData();
export const isLive = () => !query().has("end");
export const iso = (ms) => new Date(Math.round(ms / 1000) * 1000).toISOString().replace(".000", "");
export const NO_RANGE = { range: null, start: null, end: null, open: null };

const SHORTEST_MS = 30_000;
const LONGEST_MS = 5 * 365 * 86_400_000;

// Long enough to hold a few results of the cell that was clicked: an hour may hold no throughput run.
function usualRange() {
  const clicked = first.cells.find((cell) => cell.grid === query().get("grid"));
  const hours = (3 * (first.series.find((one) => one.active && one.test === clicked?.test)?.every_s ?? 0)) / 3600;
  return hours <= 1 ? "1h" : hours <= 6 ? "6h" : hours <= 24 ? "1d" : hours <= 168 ? "7d" : "30d";
}
export const rangeQuery = () => ({ range: usualRange(), ...Object.fromEntries([...query()].filter(([key]) => ["range", "start", "end"].includes(key))) });

export function api(path, parameters = {}) {
  return `/api/v1/pairs/${encodeURIComponent(first.source)}/${encodeURIComponent(first.dest)}${path}?${new URLSearchParams({ join: true, ...parameters })}`;
}

export const compareUrl = (time) => `/pairs/${encodeURIComponent(first.source)}/${encodeURIComponent(first.dest)}/compare${time ? `?at=${iso(Math.floor(time / 1000) * 1000)}` : ""}`;

// A null removes its key.
export function link(changes) {
  const next = query();
  for (const [key, value] of Object.entries(changes)) value === null ? next.delete(key) : next.set(key, value);
  return `?${next}`.replaceAll("%3A", ":");
}

export function go(href) {
  if (href === location.search) return;
  history.pushState(null, "", href);
  dispatchEvent(new Event("viewchange"));
}
addEventListener("popstate", () => dispatchEvent(new Event("viewchange")));

export function spanLink(start, end) {
  const [middle, length] = [(start + end) / 2, Math.min(LONGEST_MS, Math.max(SHORTEST_MS, end - start))];
  return link({ ...NO_RANGE, start: iso(middle - length / 2), end: iso(middle + length / 2) });
}

// A range that reaches the present becomes live.
export function move({ start, end }, shift, factor = 1) {
  const length = Math.min(LONGEST_MS, Math.max(SHORTEST_MS, (end - start) * factor));
  const middle = (start + end) / 2 + shift * (end - start);
  const live = middle + length / 2 >= Date.now();
  go(live ? link({ ...NO_RANGE, range: `${Math.round(length / 1000)}s` }) : spanLink(middle - length / 2, middle + length / 2));
}

export function zone() {
  const asked = query().get("tz");
  return asked && luxon.IANAZone.create(asked).isValid ? asked : "UTC";
}

// Other pages share this module, and have no series.
export const FAMILIES = [...new Set(first.series?.map((one) => one.ip_version))].sort();
export function family() {
  const asked = query().get("ip");
  if (FAMILIES.length > 1 && asked === "both") return "both";
  const clicked = first.cells.find((cell) => cell.grid === query().get("grid"));
  const bad = first.cells.find((cell) => cell.forward && cell.state === "critical");
  const running = first.series.filter((one) => one.active).map((one) => one.ip_version).sort();
  return FAMILIES.find((one) => String(one) === asked) ?? (clicked ?? bad)?.ip_version ?? running[0] ?? FAMILIES[0];
}
export const inFamily = (one) => !one.ip_version || [one.ip_version, "both"].includes(family());
export const ofFamily = (list) => list.filter(inFamily);
export const pathName = (one) => `${one.source} → ${one.dest}${family() === "both" && one.ip_version === 6 ? " (IPv6)" : ""}`;
