// Painting the map. Each state has its own dash and mark as well as its colour.
import { STATES, resolvedColour } from "../dom.js";
import { across } from "./earth.js";

const MOST_MARKS = 40;
export const STROKES = {
  critical: { width: 3, dash: [] },
  warning: { width: 2.5, dash: [10, 4] },
  failed: { width: 2, dash: [10, 3, 2, 3] },
  stale: { width: 1.5, dash: [4, 4] },
  pending: { width: 1.5, dash: [1.5, 4] },
  maintenance: { width: 1.5, dash: [14, 7] },
  ok: { width: 1, dash: [] },
};

export function palette() {
  const colours = Object.fromEntries(["page", "card", "line", "text", "muted", "link"].map((name) => [name, resolvedColour(`--${name}`)]));
  for (const state of Object.keys(STATES)) {
    colours[state] = { stroke: resolvedColour("--stroke", `on-map ${state}`), fill: resolvedColour("--fill", state), ink: resolvedColour("--ink", state) };
  }
  return colours;
}

export const onScreen = (view, { x, y }) => [view.width / 2 + across(view.x, x) * view.scale, view.height / 2 + (y - view.y) * view.scale];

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
  pen.save();
  for (const line of lines.toReversed()) {
    strokeAs(pen, line.state, colours);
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
    const [x, y] = onScreen(view, place);
    if (x < 0 || y < 0 || x > view.width || y > view.height) continue;
    const size = place === chosen ? 9 : place.hosts.length > 1 ? 5.5 : 4;
    const isStale = place.hosts.every((host) => host.stale);
    Object.assign(pen, { fillStyle: isStale ? colours.card : colours.link, strokeStyle: isStale ? colours.muted : colours.card, lineWidth: 1 });
    pen.beginPath();
    for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]]) pen.lineTo(x + dx * size, y + dy * size);
    pen.fill();
    pen.stroke();
  }
}

// Then the marks of the worst lines, and as many names as find room.
export function paintPlaces(pen, view, places, lines, chosen, colours) {
  const taken = [];
  function claim(left, top, width, height) {
    const isFree = !taken.some(([x, y, w, h]) => left < x + w && x < left + width && top < y + h && y < top + height);
    return isFree && left > 0 && top > 0 && left + width < view.width && top + height < view.height && taken.push([left, top, width, height]);
  }
  for (const place of places) {
    const [x, y] = onScreen(view, place);
    Object.assign(pen, { fillStyle: place.hosts.some((host) => host.found) ? colours.text : colours.muted, strokeStyle: colours.card, lineWidth: 1.5 });
    pen.beginPath();
    pen.arc(x, y, place === chosen ? 8 : place.hosts.length > 1 ? 5.5 : 4, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
    taken.push([x - 5, y - 5, 10, 10]);
  }
  Object.assign(pen, { font: "bold 11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  for (const line of lines.filter(({ state }) => state !== "ok").slice(0, MOST_MARKS)) {
    const [[x1, y1], [x2, y2]] = segments(view, line)[0];
    const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2 - (line.from === line.to ? 14 : 0)];
    if (!claim(x - 7, y - 7, 14, 14)) continue;
    pen.fillStyle = colours[line.state].fill;
    pen.fillRect(x - 7, y - 7, 14, 14);
    pen.fillStyle = colours[line.state].ink;
    pen.fillText(STATES[line.state].mark, x, y + 1);
  }
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "left", fillStyle: colours.text, strokeStyle: colours.card, lineWidth: 3, lineJoin: "round" });
  for (const place of places.toSorted((a, b) => b.hosts.some((host) => host.found) - a.hosts.some((host) => host.found))) {
    const [x, y] = onScreen(view, place);
    const { label } = place.hosts.find((host) => host.found) ?? place.hosts[0];
    const text = label.slice(0, 24) + (place.hosts.length > 1 ? ` +${place.hosts.length - 1}` : "");
    const { width } = pen.measureText(text);
    const left = [x + 8, x - 8 - width].find((edge) => claim(edge, y - 7, width, 14));
    if (left === undefined) continue;
    pen.strokeText(text, left, y);
    pen.fillText(text, left, y);
  }
}
