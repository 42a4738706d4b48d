// Whether the measurement is sound: each host's contact, interface and clock.
import { byId, element, refill } from "../dom.js";
import { ms, rate } from "../numbers.js";
import { lasting } from "../time.js";

const trouble = (text, state = "warning") => element("span", { class: `badge ${state}` }, text);
const unknown = () => element("span", { class: "muted" }, "unknown");
const listed = (values) => [...new Set(values.filter(Boolean))].join(", ") || unknown();

function contact(host, now) {
  if (!host.agent) return "no agent";
  if (!host.last_seen) return trouble("never", "stale");
  return host.online ? `${lasting(host.last_seen, now)} ago` : trouble(`silent ${lasting(host.last_seen, now)}`, "stale");
}

function clock({ clock_synchronised: synchronised, clock_error_ms: error }) {
  if (synchronised === null) return unknown();
  return synchronised ? (error === null ? "in sync" : `±${ms(Number(error.toPrecision(2)))}`) : trouble("not in sync");
}

export function drawHosts({ hosts, now }) {
  const body = byId("hosts");
  const rows = hosts.flatMap((host) => {
    const speeds = (host.interfaces ?? []).map((one) => one.speed_bps).filter(Boolean);
    const facts = [listed((speeds.length ? speeds : [host.capacity_bps]).map((bps) => bps && rate(bps))), listed((host.interfaces ?? []).map((one) => one.mtu)), clock(host), contact(host, now)];
    const name = element("th", { scope: "row" }, element("a", { href: `/hosts/${encodeURIComponent(host.name)}`, title: host.addresses.join(", ") }, host.name));
    return [element("tr", {}, name, facts.map((fact) => element("td", {}, fact))), ...(host.problem ? [element("tr", {}, element("td", { colspan: 5, class: "error" }, host.problem))] : [])];
  });
  // Cell by cell, because the age changes at every refresh and a link must keep its focus.
  const sameShape = rows.length === body.rows.length && rows.every((row, at) => row.cells.length === body.rows[at].cells.length);
  if (sameShape) rows.forEach((row, at) => [...row.cells].forEach((cell, column) => refill(body.rows[at].cells[column], ...cell.childNodes)));
  else body.replaceChildren(...rows);
}
