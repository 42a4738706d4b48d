// Routes each way, hop by hop: as they were at the end of the range, or before and after a change.
import { byId, element, query, refill } from "../dom.js";
import { ms } from "../numbers.js";
import { getJson } from "../poll.js";
import { stamp } from "./format.js";
import { strokeName } from "./palette.js";
import { api, isLive, link, ofFamily } from "./view.js";

let latest = 0;
let names = {}; // what people call the hops of the routes shown

// `other` is the route on the far side of a change. A hop that it lacks gets `sign`.
export function hopList(route, other = null, sign = "") {
  const hops = route.hops.slice(0, route.hops.findLastIndex((hop) => hop.length) + 2);
  const known = new Set(other?.hops.flat());
  const item = (hop, at) => {
    const differs = other && hop.length && !hop.some((address) => known.has(address)) && other.hops[at]?.length !== 0;
    const rtt = route.hop_rtt_ms?.[at] ?? null;
    const name = [...new Set(hop.map((address) => names[address]).filter(Boolean))].join(" or ");
    const addresses = hop.join(" or ") || "no answer";
    return element(
      "li",
      { class: differs ? "differs" : hop.length ? "" : "silent" },
      element("span", { class: "address" }, name ? [`${name} `, element("span", { class: "muted" }, addresses)] : addresses, differs ? element("span", { class: "badge" }, sign) : null),
      element("span", { class: "muted nowrap" }, rtt === null ? "" : ms(Number(rtt.toPrecision(3)))),
    );
  };
  return element("ol", { class: "hops" }, hops.map(item));
}

function column(title, route, other, sign) {
  if (!route) return element("p", { class: "muted" }, "No trace is kept from the month before this time.");
  const heading = element("p", { class: "muted" }, title ? element("strong", { class: "when" }, `${title} `) : null, stamp(route.time));
  if (!route.hops) return element("div", {}, heading, element("p", {}, `The trace failed: ${route.error}`));
  const mtu = route.path_mtu ? element("strong", { class: "nowrap" }, `Path MTU ${route.path_mtu}`) : title === "Before" ? null : "Path MTU not measured";
  const stop = route.stopped_by ? `Refused by ${route.stopped_by.address} (${route.stopped_by.mark})` : route.reached ? "Reached" : "Not reached";
  return element("div", {}, heading, hopList(route, other, sign), element("p", {}, stop, mtu && " · ", mtu));
}

function way(one, comparing) {
  const { before } = one;
  const route = one.route && { ...one.route, path_mtu: one.path_mtu };
  const columns = before ? [column("Before", before, route, "gone"), column("After", route, before, "new")] : [column(comparing ? "Unchanged" : "", route)];
  const title = element("h3", { class: `key ${strokeName(one)}` }, `${one.source} → ${one.dest} `, element("span", { class: "muted" }, `${one.test}, IPv${one.ip_version}`));
  return element("section", { class: `way ${strokeName(one)}` }, title, element("div", { class: "columns" }, columns));
}

function mtuRemark(routes) {
  const mtu = (forward, version) => routes.find((one) => one.forward === forward && one.ip_version === version)?.path_mtu;
  const version = [4, 6].find((one) => mtu(true, one) && mtu(false, one) && mtu(true, one) !== mtu(false, one));
  return version ? element("p", { class: "remark" }, element("span", { class: "badge warning" }, "MTU differs"), ` ${mtu(true, version)} this way and ${mtu(false, version)} back, over IPv${version}.`) : null;
}

function drawChoices(marks, chosen) {
  const times = new Map(marks.filter(({ kind }) => ["route", "mtu"].includes(kind)).map((mark) => [mark.end ?? mark.time, mark]));
  if (chosen && !times.has(chosen) && !Number.isNaN(Date.parse(chosen))) times.set(chosen, null);
  const option = ([time, mark]) => element("option", { value: link({ change: time }), ...(time === chosen && { selected: "" }) }, `${stamp(time)}${mark ? ` ${mark.source} → ${mark.dest}` : ""}`);
  const select = byId("change");
  if (document.activeElement !== select || !select.dataset.for?.endsWith(location.search)) {
    refill(select, element("option", { value: link({ change: null }) }, isLive() ? "Newest routes" : "At the end of the range"), [...times].map(option));
  }
  select.dataset.for = location.search;
  select.parentNode.hidden = !times.size;
}

export async function drawRoutes(pair) {
  const [chosen, mine] = [query().get("change"), ++latest];
  drawChoices(ofFamily(pair.marks), chosen);
  const when = chosen ? { at: chosen, change: true } : isLive() ? {} : { at: pair.end };
  const answer = await getJson(api("/routes", when)).catch((error) => error);
  if (mine !== latest) return;
  if (answer instanceof Error) return refill(byId("routes"), element("p", { class: "error" }, `Could not read the routes: ${answer.message}.`));
  names = answer.names;
  const routes = ofFamily(answer.routes);
  const none = element("p", { class: "muted" }, "No trace runs between these hosts. Add a test of kind trace to see their routes.");
  refill(byId("routes"), mtuRemark(routes), routes.length ? routes.map((one) => way(one, Boolean(chosen))) : none);
}
