// The row of controls: range, pan and zoom, address family and time zone.
import { byId, element, query, refill } from "../dom.js";
import { showError } from "../forms.js";
import { fromField, period, toField } from "./format.js";
import { zoomIn } from "./gestures.js";
import { graphs } from "./graphs.js";
import { FAMILIES, NO_RANGE, compareUrl, family, go, isLive, iso, link, move, rangeQuery, zone } from "./view.js";

const RANGES = { "1h": "Hour", "6h": "6 hours", "1d": "Day", "7d": "Week", "30d": "Month", "1y": "Year" };
const MOVES = { earlier: () => move(graphs.span, -0.5), later: () => move(graphs.span, 0.5), out: () => move(graphs.span, 0, 2), in: zoomIn };
const form = byId("range-form");

// The links stay in place, so that the one just chosen keeps the focus.
function drawChoices(parent, choices) {
  if (!parent.children.length) parent.append(...choices.map(([name]) => element("a", {}, name)));
  choices.forEach(([, href, current], at) => Object.assign(parent.children[at], { href, ariaCurrent: current ? "true" : null }));
}

export function drawControls() {
  const current = query().has("start") || !isLive() ? null : rangeQuery().range;
  drawChoices(byId("ranges"), Object.entries(RANGES).map(([range, name]) => [name, link({ ...NO_RANGE, range }), range === current]));
  byId("families").hidden = FAMILIES.length < 2;
  drawChoices(byId("families"), [4, 6, "both"].map((ip) => [ip === "both" ? "Both" : `IPv${ip}`, link({ ip }), ip === family()]));
  byId("later").disabled = isLive();
  const asked = query().get("tz");
  const said = [graphs.span && period(graphs.span.start, graphs.span.end).replace(/(\d\d:\d\d):\d\d/g, graphs.span.end - graphs.span.start < 600_000 ? "$&" : "$1"), zone()];
  refill(byId("span"), said.filter(Boolean).join(" "), asked && asked !== zone() ? " (that time zone is unknown)" : null);
  const change = Date.parse(query().get("change"));
  byId("compare").href = compareUrl(change || (!isLive() && graphs.span && (graphs.span.start + graphs.span.end) / 2));
  byId("live").hidden = !isLive();
}

byId("moves").addEventListener("click", ({ target }) => graphs.span && MOVES[target.id]?.());

byId("span").addEventListener("click", () => {
  const names = new Set(["UTC", Intl.DateTimeFormat().resolvedOptions().timeZone, zone(), ...Intl.supportedValuesOf("timeZone")]);
  form.elements.zone.replaceChildren(...[...names].map((name) => element("option", {}, name)));
  form.elements.zone.value = zone();
  for (const end of ["start", "end"]) form.elements[end].value = form.elements[end].defaultValue = graphs.span ? toField(graphs.span[end]) : "";
  showError(form, null);
  byId("range-dialog").showModal();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { start, end, zone: chosen } = form.elements;
  const changes = { tz: chosen.value === "UTC" ? null : chosen.value };
  // Times that were left alone keep their instants; those typed are in the zone chosen.
  const typed = (field) => fromField(field.value) !== fromField(field.defaultValue);
  if (typed(start) || typed(end)) {
    const [from, to] = [start, end].map((field) => fromField(field.value, typed(field) ? chosen.value : zone()));
    if (!(from < to)) return showError(form, "the start must be before the end");
    Object.assign(changes, NO_RANGE, { start: iso(from), end: iso(to) });
  }
  byId("range-dialog").close();
  go(link(changes));
});
