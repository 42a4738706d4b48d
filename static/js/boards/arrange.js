// From a grid and a view to rows and columns: narrowed, grouped and sorted. No DOM.
import { NAMES, UNTESTED, isProblem } from "./data.js";

const MOST_BLOCKS = 30;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

// A step is how an address names a group: "site:AMS", "region:Europe" or "hosts:11-20".
function narrow(hosts, step) {
  const [, kind, value] = step.match(/^(\w+):(.*)$/s) ?? [];
  if (kind === "site" || kind === "region") return hosts.filter((host) => host[kind] === value);
  if (kind === "host") return hosts.filter((host) => host.name === value);
  const [first, last] = kind === "hosts" ? value.split("-").map(Number) : [];
  return first > 0 ? hosts.slice(first - 1, last) : [];
}

export function stepName(step) {
  const [, kind, value] = step.match(/^(\w+):(.*)$/s) ?? [step, "", step];
  return kind === "hosts" ? `hosts ${value.replace("-", "–")}` : value || `no ${kind}`;
}

const single = (host) => ({ step: `host:${host.name}`, label: host.shown, hosts: [host] });

// Null unless it gives a few groups, of which the nameless one is not most of the grid.
function byPlace(hosts, kind, most) {
  const groups = [...Map.groupBy(hosts, (host) => host[kind])].flatMap(([place, members]) =>
    !place && kind === "site" ? members.map(single) : { step: `${kind}:${place}`, label: place || "Elsewhere", hosts: members });
  const helps = groups.length > 1 && groups.length < hosts.length && groups.length <= most;
  return helps && hosts.filter((host) => host[kind]).length >= hosts.length / 2 ? groups : null;
}

function inBlocks(hosts, most) {
  const size = Math.max(2, Math.ceil(hosts.length / Math.min(most, MOST_BLOCKS)));
  return Array.from({ length: Math.ceil(hosts.length / size) }, (_, index) => {
    const members = hosts.slice(index * size, (index + 1) * size);
    const step = `hosts:${index * size + 1}-${index * size + members.length}`;
    return { step, label: members.length > 1 ? `${members[0].shown} +${members.length - 1}` : members[0].shown, hosts: members };
  });
}

function lines(hosts, wanted, most) {
  const asked = wanted === "blocks" ? inBlocks(hosts, most) : ["site", "region"].includes(wanted) && byPlace(hosts, wanted, most);
  if (asked || hosts.length <= most) return asked || hosts.map(single);
  return byPlace(hosts, "site", most) ?? byPlace(hosts, "region", most) ?? inBlocks(hosts, most);
}

// Every word must be in the grid's name or at one end of the path.
export function searchFor(data, text) {
  const about = `${data.grid.name}\n${data.grid.title}`.toLowerCase();
  const hosts = [...data.hosts.values()];
  const words = text.toLowerCase().split(/\s+/).filter((word) => word && (!about.includes(word) || hosts.some((host) => host.words.includes(word))));
  const sets = words.map((word) => new Set(hosts.filter((host) => host.words.includes(word))));
  return sets.length ? (source, dest) => sets.every((set) => set.has(source) || set.has(dest)) : null;
}

// Calls visit(source, dest, position) for each tested path that the search keeps.
export function eachPath(data, sources, dests, keeps, visit) {
  for (const source of sources) {
    for (const dest of dests) {
      const position = data.position(source, dest);
      if (position >= 0 && (!keeps || keeps(source, dest))) visit(source, dest, position);
    }
  }
}

export function ends(data, view) {
  const { sources, dests, folded } = data.grid;
  return (view.split && folded ? folded : [sources, dests]).map((names, side) =>
    [view.from, view.to][side].reduce(narrow, names.map((name) => data.hosts.get(name)).filter(Boolean)));
}

// What one cell stands for: every path from some hosts to some others.
export function summarise(data, sources, dests, keeps, picked) {
  const cell = { counts: NAMES.map(() => 0), total: 0, rank: UNTESTED, changed: 0, picked: false };
  eachPath(data, sources, dests, keeps, (source, dest, position) => {
    const rank = data.ranks[position];
    cell.counts[rank]++;
    cell.total++;
    cell.rank = Math.min(cell.rank, rank);
    cell.changed = Math.max(cell.changed, data.changedAt(position));
    cell.picked ||= picked.has(position);
    cell.position = position;
  });
  return cell;
}

// `most` is how many rows and columns there is room for, and `keeps` says which paths to show.
export function arrange(data, view, most, keeps = searchFor(data, view.q)) {
  const [sources, dests] = ends(data, view);
  const tallies = new Map([...data.hosts.values()].map((host) => [host, NAMES.map(() => 0)]));
  const used = [new Set(), new Set()];
  const note = (row, column, position) => {
    const rank = data.ranks[position];
    tallies.get(row)[rank]++;
    tallies.get(column)[rank]++;
    if (view.problems && !isProblem(rank)) return;
    used[0].add(row);
    used[1].add(column);
  };
  eachPath(data, sources, dests, keeps, note);
  if (view.split) eachPath(data, dests, sources, keeps, (source, dest, position) => note(dest, source, position));

  // Counts are compared by their magnitude, so that one more bad path does not shuffle the wall.
  const badness = ({ hosts }) => NAMES.map((_, rank) => isProblem(rank) ? 32 - Math.clz32(hosts.reduce((sum, host) => sum + tallies.get(host)[rank], 0)) : 0);
  const [rows, columns] = [sources, dests].map((hosts, side) => {
    // Blocks are numbered before any filter, so that their addresses hold whatever is red.
    const few = used[side].size <= most[side];
    const found = lines(few && view.group !== "blocks" ? hosts.filter((host) => used[side].has(host)) : hosts, view.group, most[side])
      .filter((line) => line.hosts.some((host) => used[side].has(host)));
    const sort = view.sort || (found.some((line) => line.hosts.length > 1) ? "worst" : "mesh");
    if (sort === "name") return found.sort((a, b) => byName(a.label, b.label));
    if (sort !== "worst") return found;
    for (const line of found) line.badness = badness(line);
    return found.sort((a, b) => b.badness.map((value, rank) => value - a.badness[rank]).find(Boolean) ?? 0);
  });
  return { rows, columns, keeps, grouped: [...rows, ...columns].some((line) => line.hosts.length > 1) };
}

export function sortGrids(grids, sort) {
  if (sort === "name") return grids.toSorted((a, b) => byName(a.grid.title, b.grid.title));
  if (sort !== "worst") return grids;
  return grids.toSorted((a, b) => NAMES.indexOf(a.worst) - NAMES.indexOf(b.worst) || b.problems - a.problems);
}

// Whether the search and the filter leave anything of a grid.
export function hasMatch(data, view) {
  const keeps = searchFor(data, view.q);
  if (!keeps) return !view.problems || data.problems > 0;
  const hosts = [...data.hosts.values()];
  const { total, rank } = summarise(data, hosts, hosts, keeps, new Set());
  return total > 0 && (!view.problems || isProblem(rank));
}
