// How the experiment pages write numbers, paths and states.
import { element, table } from "../dom.js";
import { whole } from "../numbers.js";
import { lasting, plural } from "../time.js";

const STATUSES = {
  running: ["▶\uFE0E Running", "maintenance"], paused: ["‖ Paused", "warning"], done: ["Finished", ""], stopped: ["■ Stopped", "stale"], failed: ["? Failed", "failed"],
};
export const FACTOR_NAMES = {
  congestion: "Congestion control", window: "Window", streams: "Streams", mss: "MSS", pacing: "Pacing", bandwidth: "Rate cap",
  dscp: "DSCP", ecn: "ECN", protocol: "Protocol", ip_version: "IP version", variant: "Variant",
};
export const NONE = "–";

export const known = (value) => value !== null && value !== undefined;
export const seconds = (count) => lasting(0, 1000 * count);
export const or = (value, show) => (known(value) ? show(value) : NONE);

export const factorName = (key) => FACTOR_NAMES[key] ?? key;
export const pathName = (source, dest) => `${source} → ${dest}`;
export const underWay = ({ status }) => status === "running" || status === "paused";
export const statusBadge = ({ status }) => element("span", { class: `badge ${STATUSES[status][1]}` }, STATUSES[status][0]);

export const simulatedBadge = ({ simulated }) => (simulated ? element("span", { class: "badge failed" }, "Simulated") : null);

export function progressWords({ progress: { total, done, failed, missed, stopped, remaining_s: left } }) {
  const parts = [`${whole(done)} of ${plural(total, "run")} measured`, failed && `${failed} failed`, missed && `${missed} missed`, stopped && `${stopped} not run`];
  return [...parts, known(left) && `about ${seconds(left)} left`].filter(Boolean).join(", ");
}

export const progressBar = ({ progress }) => element("progress", { max: progress.total, value: progress.ended, "aria-label": "Runs that have ended" });

const VERDICT_MARKS = { winner: "★", tie: "=", "no-difference": "=", "too-few": "…", depends: "≠", "no-data": NONE };
export const verdictMark = ({ kind }) => element("span", { class: `mark ${kind === "too-few" || kind === "no-data" ? "pending" : "maintenance"}`, "aria-hidden": "true" }, VERDICT_MARKS[kind]);

export const pairLink = (source, dest) => element("a", { href: `/pairs/${encodeURIComponent(source)}/${encodeURIComponent(dest)}` }, pathName(source, dest));
export const roundTrip = (pings) => pings?.delay_ms?.median ?? pings?.delay_ms?.mean ?? pings?.delay_ms?.min;

// "88 to 95 Mbit/s": a unit that both ends share is written once.
export function interval({ low, high }, show) {
  const [from, to] = [show(low), show(high)];
  return `${from.split(" ")[1] === to.split(" ")[1] ? from.split(" ")[0] : from} to ${to}`;
}

export const namedTable = (headings, rows) => table(headings, rows, { named: true });
