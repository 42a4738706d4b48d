// Incidents as a list, for the wall, the overview and the incidents page.
import { STATES, element } from "../dom.js";
import { lasting, moment, plural } from "../time.js";

const SEVERITIES = ["critical", "warning", "unknown"];
const SCHEDULER_S = 20;
const CHECKED_S = 60;
const loaded = Date.now();

// What nobody has yet comes first.
export function mostUrgentFirst(a, b) {
  const order = (one) => [one.in_maintenance, Boolean(one.acknowledged), SEVERITIES.indexOf(one.severity), -one.paths];
  const [ours, theirs] = [order(a), order(b)];
  return ours.map((value, index) => value - theirs[index]).find(Boolean) ?? b.id - a.id;
}

export function severityMark({ severity, state, in_maintenance }) {
  const style = state !== "open" ? "pending" : in_maintenance ? "maintenance" : severity === "unknown" ? "failed" : severity;
  const sign = STATES[state !== "open" && severity !== "unknown" ? severity : style === "pending" ? "failed" : style].mark;
  return element("span", { class: `mark ${style}`, role: "img", "aria-label": severity }, sign);
}

export function ticketLink(ticket) {
  if (!/^https?:\/\/\S+$/i.test(ticket)) return ticket;
  return element("a", { href: ticket, rel: "noreferrer" }, ticket.replace(/^https?:\/\//i, ""));
}

export function badges(incident) {
  const { state, acknowledged, acknowledged_by, owner, flapping, in_maintenance, paths } = incident;
  const badge = (text, style = "") => element("span", { class: `badge ${style}` }, text);
  if (state !== "open") return [badge(state === "merged" ? "Merged" : "Resolved"), owner ? badge(owner) : null];
  return [
    acknowledged ? badge(`Acknowledged by ${acknowledged_by}`, "taken") : in_maintenance ? null : badge("Not acknowledged", "untaken"),
    owner && owner !== acknowledged_by ? badge(`Owner: ${owner}`) : null,
    flapping ? badge("Flapping") : null,
    in_maintenance ? badge("In maintenance", "maintenance") : null,
    paths ? null : badge("Clearing"),
  ];
}

// `asOf` is the moment that a replay shows.
export function span({ since, closed, asOf }) {
  return closed ? `${moment(since)}, for ${lasting(since, closed)}` : `Since ${moment(since)} (${lasting(since, asOf ?? Date.now())})`;
}

export function findingLinks({ diagnosis }) {
  if (!diagnosis) return [];
  return [element("a", { href: diagnosis.page }, `Finding ${diagnosis.finding}`), element("a", { href: diagnosis.topology }, "Topology")];
}

export function incidentRow(incident) {
  const { id, summary, page, paths, ticket, acknowledgement_note: note } = incident;
  const facts = [span(incident), paths ? plural(paths, "path") : null, `#${id}`].filter(Boolean).join(" · ");
  return element(
    "li",
    { "data-incident": id },
    severityMark(incident),
    element(
      "div",
      {},
      element("a", { href: page, class: "summary" }, summary),
      element("div", { class: "facts" }, element("span", { class: "muted" }, facts), findingLinks(incident), badges(incident), ticket ? element("span", { class: "ticket" }, ticketLink(ticket)) : null),
      note ? element("q", {}, note) : null,
    ),
  );
}

// Why an empty list could not be trusted, if it could not.
export function stoppedScheduler({ scheduler_ago_s: scheduler, checked_ago_s: checked }) {
  const ago = (seconds) => `${lasting(0, 1000 * seconds)} ago`;
  if (scheduler > SCHEDULER_S) return `Not live: the scheduler last ran ${ago(scheduler)}. No incident is raised and nobody is told.`;
  if (checked > CHECKED_S) return `Not live: incidents were last checked ${ago(checked)}.`;
  const waited = Date.now() - loaded > 1000 * SCHEDULER_S;
  return waited && (scheduler === null || checked === null) ? "Not live: the scheduler has never run. No incident is raised and nobody is told." : null;
}
