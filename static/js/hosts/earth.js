// The Earth in Mercator's projection, one unit wide, and its outlines from world-atlas's TopoJSON.
const LAST_LATITUDE = 84;

export function project([latitude, longitude]) {
  const angle = Math.max(-LAST_LATITUDE, Math.min(LAST_LATITUDE, latitude)) * Math.PI / 180;
  return { x: longitude / 360, y: -Math.asinh(Math.tan(angle)) / (2 * Math.PI) };
}

// The map repeats sideways, so this is the shorter way round.
export const across = (from, to) => to - from - Math.round(to - from);

export function bounds(points) {
  const xs = points.map(({ x }) => x).sort((a, b) => a - b);
  const ys = points.map(({ y }) => y).sort((a, b) => a - b);
  // They span all but the widest gap between them, which need not be at the date line.
  let [left, gap] = [xs[0], xs[0] + 1 - xs.at(-1)];
  xs.forEach((x, index) => {
    if (x - xs[index - 1] > gap) [left, gap] = [x, x - xs[index - 1]];
  });
  return { left, right: left + 1 - gap, top: ys[0], bottom: ys.at(-1) };
}

function outline(points) {
  const path = new Path2D();
  const box = { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity };
  let x = points[0].x;
  for (const point of points) {
    x += across(x, point.x);
    path.lineTo(x, point.y);
    Object.assign(box, { left: Math.min(box.left, x), right: Math.max(box.right, x), top: Math.min(box.top, point.y), bottom: Math.max(box.bottom, point.y) });
  }
  return { path, ...box, circlesPole: Math.abs(x - points[0].x) > 0.5 };
}

export async function loadOutlines(url) {
  const { arcs, objects, transform: { scale, translate } } = await (await fetch(url)).json();
  const lines = arcs.map((steps) => {
    let [x, y] = [0, 0];
    return steps.map(([dx, dy]) => project([(y += dy) * scale[1] + translate[1], (x += dx) * scale[0] + translate[0]]));
  });
  const polygons = objects.countries.geometries.flatMap(({ type, arcs: parts }) => (type === "Polygon" ? [parts] : parts ?? []));
  const shapes = polygons.map(([outer]) => outline(outer.flatMap((index) => (index < 0 ? [...lines[~index]].reverse() : lines[index]))));
  // The largest first, so that none covers a country inside it.
  return shapes.filter((shape) => !shape.circlesPole).sort((a, b) => (b.right - b.left) - (a.right - a.left));
}
