// The pair's findings, open or in the range shown, and its place in the topology.
import { byId, element, query, refill } from "../dom.js";
import { findingMark } from "../findings/words.js";
import { topologyUrl } from "../topology/words.js";
import { period } from "./format.js";
import { isLive, zone } from "./view.js";

export function drawFindings(open, inRange, lead) {
  const every = [...open, ...inRange.filter(({ id, closed }) => closed && !open.some((one) => one.id === id))];
  const row = ({ id, page, summary, since, until, closed }) => {
    const when = since ? `${closed ? period(since, until ?? closed) : `since ${period(since)}`} ${zone()}` : closed ? "closed" : "";
    return element("li", {}, findingMark({ state: closed ? "closed" : "open" }), element("span", {}, element("a", { href: page }, `Finding ${id}: ${summary}`), " ", element("span", { class: "muted" }, when)));
  };
  byId("findings").parentNode.hidden = !every.length;
  refill(byId("findings"), every.map(row));
  const end = isLive() ? null : query().get("end");
  if (lead) byId("topology").href = topologyUrl({ grid: lead.grid, ip: lead.ip_version === 6 && 6, at: Date.parse(end) < Date.now() && end, source: lead.source, dest: lead.dest });
}
