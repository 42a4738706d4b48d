// Findings in words, for their own pages and for those that point to them.
import { element } from "../dom.js";
import { lasting, moment } from "../time.js";

const OVERDUE_S = 180; // as the centre's own check
const CAUSES = {
  "link-loss": "Packet loss",
  congestion: "Congestion",
  "route-change": "Route change",
  mtu: "Path MTU",
  firewall: "Firewall",
  "rate-limited": "Rate limit",
  "small-buffers": "Shallow buffers",
  "window-limited": "Small TCP window",
  "cpu-limited": "Slow host",
  "host-down": "Dead host",
  clock: "Wrong clock",
  unexplained: "No known cause",
};

export const causeName = (cause) => CAUSES[cause] ?? cause;

export function findingMark({ state }) {
  return element("span", { class: `mark ${state === "open" ? "critical" : "pending"}`, role: "img", "aria-label": state }, state === "open" ? "✕" : "–");
}

// Never 100%: it is an estimate.
export const sureness = (confidence) => (confidence > 0.99 ? "over 99%" : `${Math.round(100 * confidence)}%`);

// Where the onset is not known, the time at which it was found must not pass for it.
export function span({ since, until, opened, closed, may_be_older: older }) {
  const end = until ?? closed;
  if (!since) return `Found ${moment(opened)}${end ? `, ended ${moment(end)}` : ""}`;
  const [start, length] = [`${moment(since)}${older ? " or earlier" : ""}`, `${older ? "at least " : ""}${lasting(since, end ?? Date.now())}`];
  return end ? `${start}, for ${length}` : `Since ${start} (${length})`;
}

// Why no findings would mean nothing, if it would.
export function notLooking({ checked_ago_s: ago, checked_paths: paths }) {
  if (ago === null) return "The diagnosis has not run yet, so nothing is known of faults.";
  const why = ago > OVERDUE_S ? `The diagnosis is not running: its last pass was ${lasting(0, 1000 * ago)} ago.` : paths === 0 ? "No path has fresh results to diagnose." : null;
  return why && `${why} New faults are not found, and those shown may have ended.`;
}
