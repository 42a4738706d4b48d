// One router's flows: who, what and where over a range, and how large they are.
import { axis } from "../axes.js";
import { withQuery } from "../boards/view.js";
import { colour, faded } from "../colours.js";
import { byId, element, fact, firstData, mark, query, refill } from "../dom.js";
import { rate, short, volume, whole } from "../numbers.js";
import { poll } from "../poll.js";
import { lasting, moment, plural } from "../time.js";
import { choices, drawRanges, here, isLive, line, overTime, plot, rangeQuery, series } from "./graph.js";
import { topTable } from "./tables.js";

const REFRESH_MS = 20000;
const TABLES = {
  senders: ["Senders", "Address"], receivers: ["Receivers", "Address"], conversations: ["Conversations", "From → to"], applications: ["Applications", "By port"],
  source_subnets: ["Sending subnets", "Subnet"], dest_subnets: ["Receiving subnets", "Subnet"], protocols: ["Protocols", "Protocol"],
};
const WAYS = { all: "All", in: "In", out: "Out", other: "Other" };
const DROPS = { malformed: "malformed", unknown_version: "of an unknown version", no_template: "with flows whose template had not come", unlisted: "from addresses that are not listed", overrun: "past a limit or a full buffer" };
const asked = (key) => query().get(key);
const url = (more) => withQuery(`/api/v1/flows/${encodeURIComponent(firstData().router)}`, { ...rangeQuery(), way: asked("way"), by: asked("by"), interface: asked("interface"), ...more });
let answer = null;

function drawControls({ router, interfaces, graphed }) {
  const chosen = asked("interface");
  choices(byId("ways"), Object.entries(WAYS).map(([way, text]) => [text, { way, interface: null }, !chosen && way === (asked("way") ?? "all")]));
  choices(byId("by"), Object.entries(TABLES).map(([by, [text]]) => [text, { by }, by === graphed.by]));
  byId("ways").hidden = !router.has_inside;
  byId("by").hidden = Boolean(chosen);
  const listed = chosen && !interfaces.some(({ key }) => key === chosen) ? [...interfaces, { key: chosen, name: "The chosen interface", way: "no flows" }] : interfaces;
  const option = (key, text) => element("option", { value: here({ interface: key, way: null }), ...(key === chosen && { selected: "" }) }, text);
  refill(byId("interface"), option(null, "Every interface"), listed.map(({ key, name, way }) => option(key, `${name}, ${way}`)));
  byId("interface").hidden = !listed.length;
}

function drawFacts({ router, bytes: total, ways, flows, packets, collector, problems, covered_s: coveredS, start, end }) {
  const dropped = (counts) => Object.entries(counts).map(([why, count]) => `${whole(count)} ${DROPS[why]}`).join(", ");
  const strangers = Object.keys(collector.unlisted).join(", ");
  const isPartial = coveredS < (0.9 * (Date.parse(end) - Date.parse(start))) / 1000;
  refill(
    byId("facts"),
    fact("Now", mark(router.state), router.reason),
    fact("Volume", total === null ? "Not known" : volume(total), ways && router.has_inside ? element("span", { class: "muted" }, `in all: ${volume(ways.in)} in, ${volume(ways.out)} out`) : null),
    fact("Flows", whole(flows)),
    isPartial ? fact("Flows came for", `${lasting(0, 1000 * coveredS)} of this range`) : null,
    fact("Export packets", `${whole(packets.accepted)} read`, dropped(packets.dropped) ? element("strong", {}, `dropped: ${dropped(packets.dropped)}`) : null),
    dropped(collector.dropped) ? fact(`Also dropped on ${router.agent}`, dropped(collector.dropped), strangers ? element("span", { class: "muted" }, `(${strangers})`) : null) : null,
    problems.length ? fact("Figures may be too low", element("strong", {}, problems.join("; "))) : null,
  );
}

function drawTraffic({ points, step_s: stepS, graphed: { keys } }) {
  const layer = (label, value, variable, at) => line(label, series(points, stepS, value), colour(variable), { fill: at ? "-1" : "origin", borderWidth: 1, backgroundColor: faded(colour(variable), 0.55) });
  const rest = (point) => Math.max(0, point.top_bps.reduce((left, bps) => left - bps, point.bps));
  overTime(byId("traffic"), answer, [...keys.map((key, at) => layer(key, (point) => point.top_bps[at], `--variant${at}`, at)), layer("The rest", rest, "--edge", keys.length)], rate, { stacked: true, suggestedMax: 1000 });
  byId("step").textContent = points.length ? `${moment(answer.start)} to ${moment(answer.end)}. A point is ${lasting(0, 1000 * stepS)}, and a flow counts when it is exported. A break is time with no flows.` : "No flow was exported in this range.";
}

function drawSizes({ sizes, flows, power_law: law }) {
  byId("sizes").parentNode.hidden = !flows;
  byId("law").textContent = !law ? "Too few flows, or sizes too alike, to fit a power law."
    : `${law.fits ? "From" : "A power law fits poorly. At best, from"} ${volume(law.from_bytes)} up (${plural(law.flows, "flow")}), the density falls as size to the power −${law.exponent.toFixed(2)} ± ${law.error.toFixed(2)}. The largest gap between the two is ${short(100 * law.gap)}% of those flows.`;
  const measured = sizes.map(({ from_bytes: x }, at) => ({ x, y: sizes.slice(at).reduce((sum, bin) => sum + bin.flows, 0) }));
  const fitted = law ? measured.map(({ x }) => ({ x, y: x < law.from_bytes ? null : law.flows * (x / law.from_bytes) ** (1 - law.exponent) })) : [];
  const tens = (show, title) => axis({ show, title, type: "logarithmic", afterBuildTicks: (scale) => (scale.ticks = scale.ticks.filter(({ value }) => Math.abs(Math.log10(value) - Math.round(Math.log10(value))) < 1e-9)), ticks: { maxTicksLimit: 12 } });
  const datasets = [line("Measured", measured, colour("--forward"), { showLine: false, pointRadius: 3.5 }), ...(law ? [line("Power law", fitted, colour("--back"), { borderDash: [6, 3] })] : [])];
  plot(byId("sizes"), datasets, { x: tens(volume, "Size"), y: { ...tens(whole, "Flows at least as large"), min: 0.8 } }, { title: ([{ parsed }]) => `${volume(parsed.x)} or more`, label: ({ dataset, parsed }) => `${dataset.label}: ${whole(parsed.y)}` });
}

function draw() {
  for (const part of [drawControls, drawFacts, drawTraffic, drawSizes]) part(answer);
  const card = ([name, [title, heading]]) => (answer.tables[name] ? element("section", { class: "card", "data-table": name }, element("h2", {}, title), topTable(heading, answer.tables[name])) : null);
  refill(byId("tables"), Object.entries(TABLES).map(card));
}

drawRanges(byId("ranges"));
byId("csv").href = url({ format: "csv", limit: 100 });
byId("router").addEventListener("change", ({ target }) => location.assign(here({ router: target.value, interface: null, way: null })));
byId("interface").addEventListener("change", ({ target }) => location.assign(target.value));
document.addEventListener("themechange", () => answer && draw());
poll(url, (fresh) => ((answer = fresh), draw()), { everyMs: REFRESH_MS, live: isLive });
