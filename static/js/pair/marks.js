// What happened in the range: a strip above the graphs, shades on them, and a list.
import { colour, faded } from "../colours.js";
import { byId, element, query, refill } from "../dom.js";
import { period } from "./format.js";
import { link, spanLink } from "./view.js";

export const KINDS = {
  incident: { word: "Incident", sign: "!" },
  maintenance: { word: "Maintenance", lane: "Maint.", sign: "⚙\uFE0E" },
  route: { word: "Route", sign: "◆" },
  mtu: { word: "MTU", sign: "◇" },
  host: { word: "Host", sign: "■" },
  failed: { word: "Failed run", lane: "Failed", sign: "×" },
  own_test: { word: "Own test", sign: "○" },
  note: { word: "Note", sign: "✎" },
};
const LISTED_AT_FIRST = 12;
const SIGN_PX = 14;
const MOST_SHADES = 40; // of a kind: more would hide the lines, and the strip still has them

const startOf = (mark) => Date.parse(mark.time);
const endOf = (mark) => (mark.ongoing ? Date.now() : Date.parse(mark.end ?? mark.time));
const isChange = (mark) => ["route", "mtu"].includes(mark.kind);
const stateOf = (mark) => mark.severity ?? (["maintenance", "failed"].includes(mark.kind) ? mark.kind : "plain");
const changeLink = (mark) => link({ change: mark.end ?? mark.time });

function aroundLink(mark) {
  const margin = Math.max(1_800_000, (endOf(mark) - startOf(mark)) / 2);
  return spanLink(startOf(mark) - margin, Math.min(Date.now(), endOf(mark) + margin));
}

export function shadesOf(marks) {
  return [...Map.groupBy(marks, (mark) => mark.kind)].flatMap(([kind, own]) => {
    if (["failed", "own_test"].includes(kind) || own.length > MOST_SHADES) return [];
    if (["incident", "maintenance"].includes(kind)) return own.map((mark) => ({ from: startOf(mark), to: endOf(mark), fill: faded(colour("--fill", stateOf(mark)), 0.08) }));
    return own.map((mark) => ({ from: startOf(mark), to: startOf(mark), fill: faded(colour("--text"), 0.4) }));
  });
}

export function marksNear(marks, time, slackMs) {
  const near = marks.filter((mark) => startOf(mark) - slackMs <= time && time <= endOf(mark) + slackMs);
  return near.sort((a, b) => endOf(a) - startOf(a) - (endOf(b) - startOf(b))).map((mark) => `${KINDS[mark.kind].word}: ${mark.text}`);
}

// For the eye and the pointer. The list has the same for the keyboard and screen readers.
export function drawStrip(marks, graphs) {
  const byKind = Map.groupBy(marks, (mark) => mark.kind);
  const lanes = Object.entries(KINDS).filter(([kind]) => byKind.has(kind)).map(([kind, { word, lane, sign }]) => {
    const nodes = byKind.get(kind).map((mark) => {
      const [left, right] = [graphs.pixelAt(startOf(mark)), graphs.pixelAt(endOf(mark))];
      const width = Math.max(SIGN_PX, right - left);
      const href = isChange(mark) ? changeLink(mark) : mark.link ?? aroundLink(mark);
      const node = element("a", { class: stateOf(mark), href, tabindex: -1, draggable: false }, sign, width > 120 ? ` ${mark.text}` : null);
      Object.assign(node.style, { left: `${(left + right - width) / 2}px`, width: `${width}px` });
      return node;
    });
    return element("div", { "data-kind": kind }, element("span", {}, lane ?? word), nodes);
  });
  byId("strip").replaceChildren(...lanes);
}

function row(mark, mayOperate) {
  const { word, sign } = KINDS[mark.kind];
  const remove = () => element("form", { class: "inline", "data-api": `DELETE /api/v1/notes/${mark.note}`, "data-confirm": "Remove this note?" }, element("button", { class: "danger" }, "Remove"));
  return element(
    "li",
    { "data-kind": mark.kind },
    element("a", { href: aroundLink(mark), title: "Zoom to it" }, mark.ongoing ? `Since ${period(mark.time)}` : period(mark.time, mark.end)),
    element("span", { class: "kind" }, element("span", { class: `sign ${stateOf(mark)}`, "aria-hidden": true }, sign), word),
    element("div", {}, mark.link ? element("a", { href: mark.link }, mark.text) : mark.text, " ", isChange(mark) ? element("a", { class: "in-text", href: changeLink(mark) }, "Before and after") : null, mark.note && mayOperate ? remove() : null),
  );
}

export function drawList(marks, cut) {
  const chosen = query().get("events");
  const counts = Map.groupBy(marks, (mark) => mark.kind);
  const own = counts.get(chosen) ?? marks;
  const shown = chosen ? own : own.slice(0, LISTED_AT_FIRST);
  const choice = (kind, name, list) => element("a", { href: link({ events: kind }), ...(list === own && { "aria-current": "true" }) }, `${name} ${list.length}`);
  const choices = Object.entries(KINDS).filter(([kind]) => counts.has(kind)).map(([kind, { word }]) => choice(kind, word, counts.get(kind)));
  refill(byId("event-kinds"), choice(null, "All", marks), choices);
  byId("event-kinds").hidden = counts.size < 2;
  refill(byId("events"), shown.map((mark) => row(mark, Boolean(byId("note-dialog")))));
  refill(
    byId("events-more"),
    marks.length ? null : "Nothing happened in this range. Choose a longer one to look further back.",
    shown.length < own.length ? element("a", { href: link({ events: "all" }) }, `Show all ${own.length}`) : null,
    cut.length ? ` Older marks were left out (${cut.map((kind) => KINDS[kind].word).join(", ")}). Zoom in to see them.` : null,
  );
}
