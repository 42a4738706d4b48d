// Why the cell has its colour, and how every other grid stands, each way.
import { STATES, byId, element, mark, query, refill, worstFirst } from "../dom.js";
import { period } from "./format.js";
import { inFamily, isLive, ofFamily, zone } from "./view.js";

// The cell that was clicked, or its twin in the family shown, or else the worst.
export function leadOf(cells) {
  const clicked = cells.find((cell) => cell.forward && cell.grid === query().get("grid"));
  if (clicked && inFamily(clicked)) return clicked;
  const shown = ofFamily(cells).toSorted((a, b) => b.forward - a.forward || worstFirst(a, b));
  return shown.find((cell) => cell.forward && cell.metric === clicked?.metric) ?? shown[0];
}

function incidentLine({ id, summary, since, owner, acknowledged_by: by, ticket }) {
  const facts = [`since ${period(since).slice(0, -3)} ${zone()}`, owner || by ? `with ${owner || by}` : "nobody has it", ticket && `ticket ${ticket}`];
  return element("p", { class: "incident" }, element("a", { href: `/incidents/${id}` }, `Incident ${id}: ${summary}`), " ", element("span", { class: "muted" }, facts.filter(Boolean).join(" · ")));
}

export function drawVerdicts({ cells, incidents }) {
  const row = (cell) => element("li", {}, mark(cell.state), element("span", {}, element("a", { href: `/grids/${encodeURIComponent(cell.grid)}` }, cell.title), ". ", cell.reason));
  for (const [id, forward] of [["forward", true], ["back", false]]) {
    const own = ofFamily(cells).filter((cell) => cell.forward === forward);
    refill(byId(id), own.length ? own.map(row) : element("li", { class: "muted" }, "No test runs in this direction."));
  }
  // States are always today's, and must not pass for those of a past range.
  for (const label of document.querySelectorAll(".now")) label.hidden = isLive();
  const lead = leadOf(cells);
  byId("why").hidden = !lead;
  if (!lead) return;
  byId("why").className = `card ${lead.state}`;
  // In maintenance, the reason begins by saying so.
  const heading = `${lead.title}${lead.forward ? "" : `, ${lead.source} → ${lead.dest}`}: ${lead.state === "maintenance" ? "" : `${STATES[lead.state].word}. `}`;
  const holdsLead = (incident) => incident.cells.some(({ grid, source }) => grid === lead.grid && source === lead.source);
  // A green lead must not pass for the whole pair.
  const worse = lead.state === "ok" ? cells.filter((cell) => ["critical", "warning", "failed", "stale"].includes(cell.state)).toSorted(worstFirst)[0] : null;
  refill(
    byId("why"),
    mark(lead.state),
    element(
      "div",
      {},
      element("p", {}, isLive() ? null : element("span", { class: "badge" }, "Now, not in this range"), " ", element("strong", {}, heading), lead.reason),
      worse ? element("p", { class: "incident" }, `But ${worse.title} ${worse.state === "failed" ? "could not be tested" : `is ${worse.state}`} on ${worse.source} → ${worse.dest}, over IPv${worse.ip_version}.`) : null,
      incidents.toSorted((a, b) => holdsLead(b) - holdsLead(a)).map(incidentLine),
    ),
  );
}
