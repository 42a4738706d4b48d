import { HistoryChart, KINDS, measuresOf } from "./charts.js";
import { STATES, element, firstData, mark, refill, worstFirst } from "./dom.js";
import { poll } from "./poll.js";

const RANGES = { "1h": "Hour", "6h": "6 hours", "1d": "Day", "7d": "Week", "30d": "Month", "1y": "Year" };
const { source, dest, cells: firstCells } = firstData();
const byId = (id) => document.getElementById(id);
const query = () => new URLSearchParams(location.search);
let charts = new Map();

function drawVerdicts(cells) {
  const forward = cells.filter((cell) => cell.source === source);
  const sentence = (cell) => element("span", {}, element("a", { href: `/grids/${encodeURIComponent(cell.grid)}` }, cell.title), ". ", cell.reason);
  for (const [id, own] of [["forward", forward], ["back", cells.filter((cell) => cell.source !== source)]]) {
    const rows = own.map((cell) => element("li", {}, mark(cell.state), sentence(cell)));
    refill(byId(id), rows.length ? rows : element("li", { class: "muted" }, "No test runs in this direction."));
  }
  // The cell that was clicked, or else the worst.
  const lead = forward.find((cell) => cell.grid === query().get("grid")) ?? forward.toSorted(worstFirst)[0];
  byId("why").hidden = !lead;
  if (!lead) return;
  byId("why").className = `card ${lead.state}`;
  // In maintenance, the reason begins by saying so.
  const heading = `${lead.title}: ${lead.state === "maintenance" ? "" : `${STATES[lead.state].word}. `}`;
  refill(byId("why"), mark(lead.state), element("span", {}, element("strong", {}, heading), lead.reason));
}

function drawCharts({ series, cells, start, end }) {
  const wanted = new Map();
  for (const kind of KINDS) {
    const groups = Map.groupBy(series.filter((one) => one.kind === kind), (one) => `${one.test}/${one.ip_version}`);
    for (const [name, group] of groups) {
      for (const measure of measuresOf(group)) wanted.set(`${measure.title}/${name}`, { measure, group });
    }
  }
  if (JSON.stringify([...wanted.keys()]) !== JSON.stringify([...charts.keys()])) {
    for (const chart of charts.values()) chart.destroy();
    charts = new Map([...wanted].map(([key, { measure }]) => [key, new HistoryChart(measure)]));
    byId("charts").replaceChildren(...[...charts.values()].map(({ node }) => node));
  }
  for (const [key, { measure, group }] of wanted) {
    const cell = cells.find((one) => one.source === source && one.test === group[0].test && one.metric === measure.metric);
    charts.get(key).draw({ group, source, cell, start, end });
  }
}

function routeCard(route) {
  const hop = (addresses, index) => {
    const rtt = route.hop_rtt_ms?.[index] ?? null;
    return element("li", {}, addresses.join(", ") || "no answer", rtt === null ? null : element("span", { class: "muted" }, ` ${rtt} ms`));
  };
  const hops = route.hops ?? [];
  const outcome = route.error ? `failed: ${route.error}` : route.reached ? "reached" : "not reached";
  const note = `${route.test}, IPv${route.ip_version} · ${route.time.slice(0, 16).replace("T", " ")} UTC · ${outcome}${route.path_mtu ? ` · path MTU ${route.path_mtu}` : ""}`;
  return element(
    "section",
    { class: "card" },
    element("h2", {}, `Route ${route.source} → ${route.dest}`, element("span", { class: "muted" }, note)),
    element("ol", {}, hops.slice(0, hops.findLastIndex((addresses) => addresses.length) + 2).map(hop)),
  );
}

function rangeQuery() {
  return new URLSearchParams([...query()].filter(([key]) => ["range", "start", "end"].includes(key)));
}

function drawRanges() {
  const current = query().has("start") ? null : query().get("range") ?? "1h";
  const link = ([range, name]) => {
    const target = new URLSearchParams([...[...query()].filter(([key]) => key === "grid"), ["range", range]]);
    return element("a", { href: `?${target}`, ...(range === current && { "aria-current": "true" }) }, name);
  };
  refill(byId("ranges"), Object.entries(RANGES).map(link));
}

function draw(pair) {
  drawVerdicts(pair.cells);
  drawCharts(pair);
  refill(byId("routes"), pair.routes.map(routeCard));
  byId("csv").href = `/api/v1/results?${new URLSearchParams({ source, dest, start: pair.start, end: pair.end, format: "csv" })}`;
}

drawVerdicts(firstCells);
drawRanges();
const refresh = poll(() => `/api/v1/pairs/${encodeURIComponent(source)}/${encodeURIComponent(dest)}?${rangeQuery()}`, draw);

function followUrl() {
  drawRanges();
  refresh();
}
addEventListener("popstate", followUrl);
byId("ranges").addEventListener("click", (event) => {
  if (!event.target.href || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  history.pushState(null, "", event.target.href);
  followUrl();
});
