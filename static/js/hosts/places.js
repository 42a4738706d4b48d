// Hosts too close to tell apart share a place, and the paths between two places share a line, in their worst state.
import { STATES, STATE_OF_LETTER } from "../dom.js";
import { across } from "./earth.js";

const APART_PX = 15;
const NAMES = Object.keys(STATES);
const RANK_OF_LETTER = Object.fromEntries(Object.entries(STATE_OF_LETTER).map(([letter, name]) => [letter, NAMES.indexOf(name)]));

export function gather(hosts, scale) {
  const places = [];
  for (const host of hosts) {
    const near = places.find(({ x, y }) => Math.hypot(across(x, host.x), y - host.y) * scale < APART_PX);
    if (near) near.hosts.push(host);
    else places.push({ x: host.x, y: host.y, hosts: [host] });
  }
  return places;
}

// There may be thousands, so these go by squares.
export function gatherFar(hosts, scale) {
  const squares = new Map();
  for (const host of hosts) {
    const key = Math.round(host.x * scale / APART_PX) * 1e7 + Math.round(host.y * scale / APART_PX);
    if (squares.has(key)) squares.get(key).hosts.push(host);
    else squares.set(key, { x: host.x, y: host.y, hosts: [host], far: true });
  }
  return [...squares.values()];
}

// Worst first. `states` has a letter for each ordered pair of hosts.
export function pathsOf(hosts, states) {
  const byRank = NAMES.map(() => []);
  for (const source of hosts) {
    for (const dest of hosts) {
      const rank = RANK_OF_LETTER[states[source.index * hosts.length + dest.index]];
      if (rank !== undefined && (source.found || dest.found)) byRank[rank].push({ source, dest, state: NAMES[rank] });
    }
  }
  return byRank.flat();
}

// Given paths worst first, a line takes the state of its first, and the lines too come worst first.
export function linesOf(paths, places) {
  const [placeOf, lines] = [[], new Map()];
  places.forEach((place, number) => place.hosts.forEach((host) => (placeOf[host.index] = number)));
  for (const path of paths) {
    const [one, other] = [placeOf[path.source.index], placeOf[path.dest.index]];
    const key = Math.min(one, other) * places.length + Math.max(one, other);
    if (lines.has(key)) lines.get(key).paths.push(path);
    else lines.set(key, { from: places[one], to: places[other], state: path.state, paths: [path] });
  }
  return [...lines.values()];
}
