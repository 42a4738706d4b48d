// Where each node goes, so that distance on the page follows distance in hops. No DOM.
// Stress is lowered by stochastic gradient descent, from a fixed seed, so that one network always looks the same.
const LEAF_PULL = 0.3; // a host sits closer to its router than routers do to each other
const BUDGET = 12e6; // pairs of nodes moved, over all tries
const MOST_TRIES = 12;
const ROUNDS = 30;
const NEAREST = 0.55;
const PARTING_ROUNDS = 5;

function seeded(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

// Parts that no link joins are put a little further apart than the widest part.
function distances(beside) {
  const rows = beside.map((_, start) => {
    const row = new Float32Array(beside.length).fill(-1);
    const queue = [start];
    row[start] = 0;
    for (const one of queue) {
      for (const next of beside[one]) {
        if (row[next] >= 0) continue;
        row[next] = row[one] + 1;
        queue.push(next);
      }
    }
    return row;
  });
  const widest = rows.reduce((most, row) => row.reduce((a, b) => Math.max(a, b), most), 1);
  const pull = beside.map((some) => (some.size === 1 ? LEAF_PULL : 0));
  rows.forEach((row, i) => row.forEach((hops, j) => (row[j] = (hops < 0 ? widest + 1 : hops) - pull[i] - pull[j])));
  return { rows, widest };
}

function settle(x, y, rows, firstStep, rounds, random) {
  const order = Uint32Array.from(x, (_, index) => index);
  for (let round = 0; round < rounds; round++) {
    const step = firstStep * (0.02 / firstStep) ** (round / (rounds - 1));
    for (let a = order.length - 1; a > 0; a--) {
      const b = Math.floor(random() * (a + 1));
      [order[a], order[b]] = [order[b], order[a]];
    }
    for (let a = 0; a < order.length; a++) {
      const i = order[a];
      const row = rows[i];
      for (let b = 0; b < a; b++) {
        const j = order[b];
        const dx = x[i] - x[j];
        const dy = y[i] - y[j];
        const apart = Math.sqrt(dx * dx + dy * dy) || 1e-6;
        const move = (Math.min(1, step / (row[j] * row[j])) * (apart - row[j])) / (2 * apart);
        x[i] -= move * dx;
        y[i] -= move * dy;
        x[j] += move * dx;
        y[j] += move * dy;
      }
    }
  }
}

function stress({ x, y }, rows) {
  let sum = 0;
  for (let i = 0; i < x.length; i++) for (let j = 0; j < i; j++) sum += (Math.hypot(x[i] - x[j], y[i] - y[j]) / rows[i][j] - 1) ** 2;
  return sum;
}

// Nodes with the same neighbours would otherwise lie on each other.
function part({ x, y }) {
  for (let round = 0; round < PARTING_ROUNDS; round++) {
    for (let i = 0; i < x.length; i++) {
      for (let j = 0; j < i; j++) {
        const dx = x[i] - x[j];
        const dy = y[i] - y[j];
        if (dx * dx + dy * dy >= NEAREST ** 2) continue;
        const push = (NEAREST / (Math.hypot(dx, dy) || 1e-6) - 1) / 2;
        [x[i], y[i], x[j], y[j]] = [x[i] + push * dx, y[i] + push * dy, x[j] - push * dx, y[j] - push * dy];
      }
    }
  }
}

// Turned so that its long side lies along x.
function levelled({ x, y }) {
  const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
  const [u, v] = [x, y].map((values) => ((middle) => values.map((one) => one - middle))(mean(values)));
  const moment = (a, b) => mean(a.map((one, i) => one * b[i]));
  const angle = Math.atan2(2 * moment(u, v), moment(u, u) - moment(v, v)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return { x: u.map((one, i) => one * cos + v[i] * sin), y: v.map((one, i) => one * cos - u[i] * sin) };
}

// id -> [x, y], with a link about 1 long. Given the places of most nodes `before`, it moves them little.
export function layOut(ids, links, before = new Map()) {
  const index = new Map(ids.map((id, place) => [id, place]));
  const beside = ids.map(() => new Set());
  for (const { from, to } of links) {
    beside[index.get(from)].add(index.get(to));
    beside[index.get(to)].add(index.get(from));
  }
  const [{ rows, widest }, random] = [distances(beside), seeded(1)];
  const start = (place) => ({ x: Float64Array.from(ids, (_, i) => place(i, 0)), y: Float64Array.from(ids, (_, i) => place(i, 1)) });
  let best;
  if (ids.filter((id) => before.has(id)).length > 0.8 * ids.length) {
    const near = (i) => [i, ...beside[i]].map((one) => before.get(ids[one])).find(Boolean) ?? [0, 0];
    best = start((i, axis) => near(i)[axis] + 0.1 * random());
    settle(best.x, best.y, rows, 0.3, ROUNDS / 2, random);
  } else {
    const affordable = BUDGET / (ids.length ** 2 / 2);
    const tries = Array.from({ length: Math.max(1, Math.min(MOST_TRIES, Math.floor(affordable / ROUNDS))) }, () => {
      const one = start(random);
      settle(one.x, one.y, rows, widest ** 2, affordable < ROUNDS ? ROUNDS / 2 : ROUNDS, random);
      return { ...one, stress: stress(one, rows) };
    });
    best = levelled(tries.reduce((a, b) => (b.stress < a.stress ? b : a)));
  }
  part(best);
  return new Map(ids.map((id, i) => [id, [best.x[i], best.y[i]]]));
}
