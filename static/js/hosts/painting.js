// Painting the map. Each state has its own dash and mark as well as its colour.
import { colour } from "../colours.js";
import { STATES } from "../dom.js";
import { across } from "./earth.js";

const MARKS_OF_A_STATE = 5;
const MOST_FAR_NAMED = 40;
const STROKES = {
  critical: { width: 3, dash: [] },
  warning: { width: 2.5, dash: [10, 4] },
  failed: { width: 2, dash: [10, 3, 2, 3] },
  stale: { width: 1.5, dash: [4, 4] },
  pending: { width: 1.5, dash: [1.5, 4] },
  maintenance: { width: 1.5, dash: [14, 7] },
  ok: { width: 1, dash: [] },
};

export function palette() {
  const colours = Object.fromEntries(["page", "card", "line", "text", "muted", "link"].map((name) => [name, colour(`--${name}`)]));
  for (const state of Object.keys(STATES)) {
    colours[state] = { stroke: colour("--stroke", `on-map ${state}`), fill: colour("--fill", state), ink: colour("--ink", state) };
  }
  return colours;
}

export const onScreen = (view, { x, y }) => [view.width / 2 + across(view.x, x) * view.scale, view.height / 2 + (y - view.y) * view.scale];

function isInView(view, place) {
  const [x, y] = onScreen(view, place);
  return x >= 0 && y >= 0 && x <= view.width && y <= view.height;
}

// A line that leaves by one side of the map comes back by the other.
export function segments(view, { from, to }) {
  const [one, other, dx] = [onScreen(view, from), onScreen(view, to), across(from.x, to.x) * view.scale];
  return Math.abs(one[0] + dx - other[0]) < 1 ? [[one, other]] : [[one, [one[0] + dx, other[1]]], [[other[0] - dx, one[1]], other]];
}

export function paintLand(pen, view, outlines, colours) {
  const [halfWidth, halfHeight] = [view.width / 2 / view.scale, view.height / 2 / view.scale];
  for (const turn of [-1, 0, 1]) {
    pen.save();
    pen.transform(view.scale, 0, 0, view.scale, view.width / 2 + (turn - view.x) * view.scale, view.height / 2 - view.y * view.scale);
    Object.assign(pen, { fillStyle: colours.line, strokeStyle: colours.page, lineWidth: 1 / view.scale });
    for (const { path, left, right, top, bottom } of outlines) {
      if (right + turn < view.x - halfWidth || left + turn > view.x + halfWidth || bottom < view.y - halfHeight || top > view.y + halfHeight) continue;
      pen.fill(path);
      pen.stroke(path);
    }
    pen.restore();
  }
}

export function strokeAs(pen, state, colours) {
  Object.assign(pen, { strokeStyle: colours[state].stroke, lineWidth: STROKES[state].width });
  pen.setLineDash(STROKES[state].dash);
}

// The worst are painted last, on top.
export function paintLines(pen, view, lines, colours) {
  const crowding = Math.max(0.12, Math.min(0.9, 4 / Math.sqrt(lines.length)));
  const thinning = lines.filter(({ state }) => state !== "ok").length > 40 ? 0.6 : 1;
  pen.save();
  for (const line of lines.toReversed()) {
    strokeAs(pen, line.state, colours);
    pen.lineWidth = Math.max(1, pen.lineWidth * thinning);
    pen.globalAlpha = line.state === "ok" ? crowding : 1;
    pen.beginPath();
    for (const [start, end] of segments(view, line)) {
      pen.moveTo(...start);
      pen.lineTo(...end);
    }
    pen.stroke();
  }
  pen.restore();
}

export function paintFar(pen, view, places, chosen, colours) {
  for (const place of places) {
    if (!isInView(view, place)) continue;
    const [x, y] = onScreen(view, place);
    const size = place === chosen ? 9 : place.hosts.length > 1 ? 5.5 : 4;
    const isStale = place.hosts.every((host) => host.stale);
    Object.assign(pen, { fillStyle: isStale ? colours.card : colours.link, strokeStyle: isStale ? colours.muted : colours.card, lineWidth: 1 });
    pen.beginPath();
    for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]]) pen.lineTo(x + dx * size, y + dy * size);
    pen.fill();
    pen.stroke();
  }
}

export function paintPlaces(pen, view, places, chosen, colours) {
  for (const place of places) {
    Object.assign(pen, { fillStyle: place.hosts.some((host) => host.found) ? colours.text : colours.muted, strokeStyle: colours.card, lineWidth: 1.5 });
    pen.beginPath();
    pen.arc(...onScreen(view, place), place === chosen ? 8 : place.hosts.length > 1 ? 5.5 : 4, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }
}

// As many names as find room, first those where trouble meets; then a few marks of each state.
export function paintWords(pen, view, places, farPlaces, lines, colours) {
  const taken = places.map((place) => onScreen(view, place)).map(([x, y]) => [x - 3, y - 3, 6, 6]);
  function claim(left, top, width, height) {
    const isFree = !taken.some(([x, y, w, h]) => left < x + w && x < left + width && top < y + h && y < top + height);
    return isFree && left > 0 && top > 0 && left + width < view.width && top + height < view.height && taken.push([left, top, width, height]);
  }
  const troubled = lines.filter(({ state }) => state !== "ok");
  const weight = new Map(places.map((place) => [place, place.hosts.some((host) => host.found) ? lines.length : 0]));
  for (const end of troubled.flatMap(({ from, to }) => [from, to])) weight.set(end, weight.get(end) + 1);
  const far = farPlaces.filter((place) => isInView(view, place));
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", strokeStyle: colours.card, lineWidth: 3, lineJoin: "round" });
  for (const place of [...places.toSorted((a, b) => weight.get(b) - weight.get(a)), ...(far.length > MOST_FAR_NAMED ? [] : far)]) {
    const [x, y] = onScreen(view, place);
    const { label } = place.hosts.find((host) => host.found) ?? place.hosts[0];
    const text = (label.length > 24 ? `${label.slice(0, 23)}…` : label) + (place.hosts.length > 1 ? ` +${place.hosts.length - 1}` : "");
    const { width } = pen.measureText(text);
    const spot = [[x + 8, y], [x - 8 - width, y], [x - width / 2, y + 13], [x - width / 2, y - 13]].find(([left, middle]) => claim(left, middle - 7, width, 14));
    if (!spot) continue;
    pen.fillStyle = place.far ? colours.link : colours.text;
    pen.strokeText(text, ...spot);
    pen.fillText(text, ...spot);
  }
  const marked = {};
  Object.assign(pen, { font: "bold 11px system-ui, sans-serif", textAlign: "center" });
  for (const line of troubled) {
    // Paths within one place have no line, so their mark always shows.
    const isWithin = line.from === line.to;
    const [[x1, y1], [x2, y2]] = segments(view, line)[0];
    const [x, y] = isWithin ? [x1, y1] : [(x1 + x2) / 2, (y1 + y2) / 2];
    if (!isWithin && (marked[line.state] >= MARKS_OF_A_STATE || !claim(x - 10, y - 10, 20, 20))) continue;
    marked[line.state] = (marked[line.state] ?? 0) + 1;
    pen.fillStyle = colours[line.state].fill;
    pen.fillRect(x - 7, y - 7, 14, 14);
    pen.fillStyle = colours[line.state].ink;
    pen.fillText(STATES[line.state].mark, x, y + 1);
  }
}
