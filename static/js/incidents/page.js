// One incident: its cells and its timeline stay fresh, and its forms are left alone while someone types.
import { byId, element, fact, firstData, mark, pairUrl, refill } from "../dom.js";
import { sureness } from "../findings/words.js";
import { poll } from "../poll.js";
import { moment, plural } from "../time.js";
import { badges, findingLinks, severityMark, span, stoppedScheduler, ticketLink } from "./list.js";

const FIRST_CELLS = 12;
const WORDS = { detected: "Detected", opened: "Raised", changed: "Changed", explained: "Cause found", worsened: "Worse", resumed: "Raised again", resolved: "Resolved", merged: "Merged", acknowledged: "Acknowledged", unacknowledged: "No longer acknowledged", assigned: "Owner", ticket: "Ticket", note: "Note" };
let shown = firstData();
let allCells = false;

function drawHead(incident) {
  const { summary, paths, ticket, merged_into: heir, graph, hosts, grids } = incident;
  refill(byId("summary"), severityMark(incident), element("span", {}, summary));
  const links = (names, root) => names.map((name) => element("a", { href: `/${root}/${encodeURIComponent(name)}` }, name));
  refill(
    byId("facts"),
    fact("State", badges(incident), heir ? element("a", { href: `/incidents/${heir}` }, `into #${heir}`) : null),
    fact("When", span(incident)),
    fact("How bad", `${incident.severity[0].toUpperCase()}${incident.severity.slice(1)}, on ${plural(paths, "path")}`, graph ? element("a", { href: graph }, "Graph") : null),
    hosts.length ? fact(hosts.length > 1 ? "Hosts" : "Host", links(hosts.slice(0, 12), "hosts"), hosts.length > 12 ? "…" : null) : null,
    grids.length ? fact(grids.length > 1 ? "Grids" : "Grid", links(grids, "grids")) : null,
    ticket ? fact("Ticket", ticketLink(ticket)) : null,
  );
}

function drawCause(incident) {
  const { diagnosis, findings, state, cells } = incident;
  const others = findings.filter((id) => id !== diagnosis?.finding).map((id) => element("a", { href: `/findings/${id}` }, `Finding ${id}`));
  const sentence = (text) => (text.endsWith(".") ? text : `${text[0].toUpperCase()}${text.slice(1)}.`);
  const row = (name, ...parts) => (parts.some(Boolean) ? [element("dt", {}, name), parts.map((part) => element("dd", {}, part))].flat() : []);
  const { summary, place, confidence, evidence = [], against = [], cost, next_step: next } = diagnosis ?? {};
  const sure = confidence ? element("span", { class: "muted" }, ` · confidence ${sureness(confidence)}`) : null;
  const noneBad = diagnosis && state === "open" && incident.paths && cells.every(({ left }) => left);
  byId("cause").hidden = !findings.length;
  refill(
    byId("cause"),
    element("div", { class: "heading" }, element("h2", {}, diagnosis ? "Cause" : "Related findings"), element("span", { class: "links" }, diagnosis ? findingLinks(incident) : others)),
    diagnosis && element("p", {}, element("strong", {}, `${summary}.`), noneBad ? " No cell shows it: it comes from looking at these paths together." : null),
    diagnosis && element(
      "dl",
      {},
      row("Where", place && element("span", {}, `${place[0].toUpperCase()}${place.slice(1)}`, sure)),
      row("Evidence", ...evidence.map(sentence)),
      row("Against", ...against.map(sentence)),
      row("Cost to TCP", cost),
      row("Next step", state === "open" && next),
      row("See also", others.length && element("span", { class: "links" }, others)),
    ),
  );
}

function drawCells({ cells, cell_count: count, worst, since, closed }) {
  const hour = (time, sign) => new Date(new Date(time).getTime() + sign * 3600000).toISOString();
  const range = new URLSearchParams({ start: hour(since, -1), ...(closed && { end: hour(closed, 1) }) });
  const row = ({ source, dest, grid, state, reason, joined, left }) => {
    const link = element("a", { href: `${pairUrl(source, dest, grid)}&${range}` }, `${source} → ${dest}`);
    const text = reason ?? element("span", { class: "muted" }, left ? `${moment(joined)} to ${moment(left)}` : "No longer measured");
    return element("li", {}, state ? mark(state) : element("span", { class: "mark pending", "aria-hidden": "true" }, "–"), element("span", {}, link, ` ${grid}. `, text));
  };
  const listed = allCells ? cells : cells.slice(0, FIRST_CELLS);
  refill(byId("cells"), listed.map(row));
  refill(byId("worst"), worst.map(row));
  byId("worst").parentNode.hidden = !closed || !worst.length;
  byId("cells").parentNode.hidden = !count;
  byId("cell-count").textContent = listed.length < count ? `${listed.length} of ${count.toLocaleString("en")}` : count;
  byId("more-cells").hidden = listed.length === cells.length;
}

function drawTimeline({ timeline, notices }) {
  const entry = ({ time, kind, text, by }) => {
    const said = kind === "ticket" && text ? ticketLink(text) : text || (["assigned", "ticket"].includes(kind) ? "none" : null);
    return { time, style: by ? "by-person" : "", parts: [element("strong", {}, WORDS[kind] ?? kind), by ? element("span", { class: "muted" }, ` by ${by}`) : null, said && element("p", {}, said)] };
  };
  const notice = ({ time, channel, kind, status }) => ({ time, style: "muted", parts: [`Notice (${kind}) to ${channel}: ${status.replace("_", " ")}`] });
  const lines = [...timeline.map(entry), ...notices.map(notice)].sort((a, b) => new Date(a.time) - new Date(b.time)).reverse();
  refill(byId("timeline"), lines.map(({ time, style, parts }) => element("li", { class: style }, element("time", { datetime: time, class: "muted" }, moment(time)), element("div", {}, parts))));
}

function draw(incident) {
  shown = incident;
  drawHead(incident);
  drawCause(incident);
  drawCells(incident);
  drawTimeline(incident);
  if (!byId("handling")) return;
  const [open, taken] = [incident.state === "open", Boolean(incident.acknowledged)];
  byId("acknowledge").hidden = !open || taken;
  byId("unacknowledge").hidden = !open || !taken;
  byId("add-note").classList.toggle("primary", byId("acknowledge").hidden);
  // A field follows the incident until someone edits it.
  for (const name of ["owner", "ticket"]) byId("details").elements[name].defaultValue = incident[name];
}

draw(shown);
poll(() => `/api/v1/incidents/${shown.id}`, (incident) => draw(incident) ?? stoppedScheduler(incident));
byId("more-cells").addEventListener("click", () => {
  allCells = true;
  draw(shown);
});
document.addEventListener("answered", (event) => {
  event.preventDefault();
  draw(event.detail);
  event.target.reset();
});
