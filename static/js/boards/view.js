// What a page shows, as its address says.
import { pairUrl } from "../dom.js";

const HOUR_MS = 3600000;
export const isoTime = (ms) => `${new Date(ms).toISOString().slice(0, 19)}Z`;

export function readView() {
  const query = new URLSearchParams(location.search);
  const text = (name) => query.get(name) ?? "";
  const flag = (name) => !["", "0"].includes(text(name));
  return {
    ...Object.fromEntries(["q", "sort", "group", "at", "span"].map((name) => [name, text(name)])),
    ...Object.fromEntries(["problems", "split", "list"].map((name) => [name, flag(name)])),
    ...Object.fromEntries(["from", "to", "highlight"].map((name) => [name, query.getAll(name)])),
  };
}

// An empty or false value is left out.
export function withQuery(path, values, base = "") {
  const query = new URLSearchParams(base);
  for (const [name, value] of Object.entries(values)) {
    query.delete(name);
    for (const one of [value].flat().filter(Boolean)) query.append(name, one === true ? 1 : one);
  }
  return query.size ? `${path}?${String(query).replaceAll("%3A", ":")}` : path;
}

export const gridUrl = (name, view, changes = {}) => withQuery(`/grids/${encodeURIComponent(name)}`, { ...view, ...changes });

// From a replay, the graphs open round that moment.
export function pathUrl(source, dest, { grid, at }) {
  const range = at ? `&start=${isoTime(1000 * at - 3 * HOUR_MS)}&end=${isoTime(Math.min(Date.now(), 1000 * at + HOUR_MS))}` : "";
  return pairUrl(source, dest, grid.name) + range;
}
