// One grid's cells as numbers, and when each last changed.
import { STATES } from "../dom.js";

// A cell's rank is its state's place here, worst first.
export const NAMES = Object.keys(STATES);
export const UNTESTED = NAMES.length;
export const isProblem = (rank) => rank < NAMES.indexOf("pending");
export const FRESH_MS = 5 * 60000;

const RANKS = new Uint8Array(128).fill(UNTESTED);
NAMES.forEach((name, rank) => (RANKS[STATES[name].letter.charCodeAt(0)] = rank));
const [PENDING, OK] = [NAMES.indexOf("pending"), NAMES.indexOf("ok")];

// A letter may be followed by how many times it stands.
function decode(letters, length) {
  const ranks = new Uint8Array(length).fill(UNTESTED);
  for (let index = 0, position = 0; index < letters.length; ) {
    const rank = RANKS[letters.charCodeAt(index++)];
    let count = 0;
    for (let digit; (digit = letters.charCodeAt(index) - 48) >= 0 && digit <= 9; index++) count = 10 * count + digit;
    for (count ||= 1; count; count--) ranks[position++] = rank;
  }
  return ranks;
}

// A host that is its site's only one on this grid goes by the site's name, so that the site reads alike on every grid.
function describe({ sources, dests }, known) {
  const hosts = new Map([...sources, ...dests].map((name) => {
    const [label, site, region] = known[name];
    return [name, { name, label, site, region, row: -1, column: -1, words: [name, ...known[name]].join("\n").toLowerCase() }];
  }));
  sources.forEach((name, row) => (hosts.get(name).row = row));
  dests.forEach((name, column) => (hosts.get(name).column = column));
  const claims = Map.groupBy([...hosts.values()].flatMap((host) => [...new Set([host.site, host.label])]), (text) => text);
  for (const host of hosts.values()) host.shown = host.site && claims.get(host.site).length === 1 ? host.site : host.label;
  return hosts;
}

export class GridData {
  #shape;
  #changed = new Map(); // position -> when

  update(grid, known, at) {
    const shape = JSON.stringify([grid.sources, grid.dests]);
    const ranks = decode(grid.states, grid.sources.length * grid.dests.length);
    const now = Date.now();
    if (shape !== this.#shape || at || this.at) this.#changed.clear();
    else {
      for (const [position, time] of this.#changed) if (now - time > FRESH_MS) this.#changed.delete(position);
      for (let position = 0; position < ranks.length; position++) {
        const [was, is] = [this.ranks[position], ranks[position]];
        if (was !== is && was !== UNTESTED && !(was === PENDING && is === OK)) this.#changed.set(position, now);
      }
    }
    this.#shape = shape;
    Object.assign(this, { grid, ranks, at, width: grid.dests.length, hosts: describe(grid, known) });
  }

  // -1 if that way is not tested.
  position(source, dest) {
    const position = source.row * this.width + dest.column;
    return source.row < 0 || dest.column < 0 || this.ranks[position] === UNTESTED ? -1 : position;
  }

  changedAt(position) {
    return this.#changed.get(position) ?? 0;
  }

  get problems() {
    return NAMES.reduce((sum, name, rank) => sum + (isProblem(rank) ? this.grid.counts[name] : 0), 0);
  }

  get worst() {
    return NAMES.find((name) => this.grid.counts[name]) ?? "pending";
  }
}
