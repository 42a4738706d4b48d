// The handover: what is open, and what ended lately.
import { byId, element, refill } from "../dom.js";
import { poll } from "../poll.js";
import { incidentRow, mostUrgentFirst, stoppedScheduler } from "./list.js";

const HOURS = { "12h": [12, "12 hours"], "1d": [24, "Day"], "7d": [168, "Week"], "30d": [720, "Month"], "1y": [8760, "Year"] };
const query = new URLSearchParams(location.search);
const last = Object.hasOwn(HOURS, query.get("last")) ? query.get("last") : "1d";
const filters = [...query].filter(([name, value]) => value && ["host", "site", "grid", "finding"].includes(name));

function drawList(id, { incidents, total }, none) {
  const more = total > incidents.length ? element("li", { class: "muted" }, `These are the newest ${incidents.length} of ${total.toLocaleString("en")}.`) : null;
  refill(byId(id), total ? incidents.map(incidentRow) : element("li", { class: "muted" }, none), more);
  byId(`${id}-count`).textContent = total || "";
}

function urls() {
  const start = new Date(Date.now() - HOURS[last][0] * 3600000).toISOString();
  return [filters, [...filters, ["state", "resolved"], ["start", start]]].map((parts) => `/api/v1/incidents?${new URLSearchParams(parts)}`);
}

const rangeLink = ([key, [, name]]) => element("a", { href: `?${new URLSearchParams([...filters, ["last", key]])}`, ...(key === last && { "aria-current": "true" }) }, name);
byId("ranges").append(...Object.entries(HOURS).map(rangeLink));
if (filters.length) byId("filters").append(`Only ${filters.map((pair) => pair.join(" ")).join(", ")} · `, element("a", { href: "/incidents" }, "show all"));

poll(urls, (open, resolved) => {
  open.incidents.sort(mostUrgentFirst);
  drawList("open", open, "No incident is open.");
  drawList("resolved", resolved, "None in this time.");
  return stoppedScheduler(open);
});
