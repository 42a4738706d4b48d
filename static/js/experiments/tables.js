// The figures of an experiment: by path, by variant, and as a heat map.
import { byId, element, refill } from "../dom.js";
import { percent, rate, short, shortMs, whole } from "../numbers.js";
import { keyOf } from "./looks.js";
import { NONE, factorName, interval, known, namedTable, or, pathName } from "./words.js";

const STANDINGS = { best: "★ Best", tied: "= Tied", behind: "Behind", undecided: "Undecided", unmeasured: "Not measured" };
const SHADES = 6;
const MOST_COLUMNS = 6;

const aside = (text) => element("span", { class: "muted" }, ` ${text}`);
const times = (gain) => `${short(1 + gain / 100)} times`;
const signed = (show) => (value) => {
  const tenths = Math.round(10 * value);
  return `${tenths < 0 ? "−" : tenths ? "+" : ""}${show(Math.abs(tenths) / 10)}`;
};

function estimated(estimate, show) {
  if (!estimate) return NONE;
  return [show(estimate.value), known(estimate.low) ? aside(`(${interval(estimate, show)})`) : null];
}

export function drawVariants(path) {
  const udp = path.variants.some((one) => known(one.udp_loss_percent));
  const lead = (variant) => {
    const comparison = path.comparisons.find(({ other }) => other === variant);
    if (!comparison) return NONE;
    return [estimated(comparison.gain_percent, comparison.gain_percent.value < 100 ? signed(percent) : times), comparison.real ? null : aside("not shown to be real")].flat();
  };
  const leader = path.variants[path.comparisons[0]?.leader];
  const row = (one) => [
    keyOf(one.variant, one.label),
    one.standing === "best" ? element("strong", {}, STANDINGS.best) : STANDINGS[one.standing],
    [`${one.counted} of ${one.planned}`, one.left_out ? element("span", { class: "error" }, `, ${one.left_out} left out`) : null],
    estimated(one.throughput_bps, rate),
    // With few runs, even the span from the least to the greatest is short of 95%.
    known(one.throughput_bps?.low) ? `${Math.floor(100 * one.throughput_bps.confidence)}%` : NONE,
    ...(leader ? [lead(one.variant)] : []),
    estimated(one.retransmits, whole),
    ...(udp ? [or(one.udp_loss_percent, percent)] : []),
  ];
  const heads = ["Variant", "Standing", "Runs that count", "Median throughput (interval)", "Confidence", leader && `Lead of ${leader.label}`, "Retransmits a run", udp && "UDP loss"];
  refill(byId("variants"), namedTable(heads.filter(Boolean), path.variants.map(row)));

  const both = (one, field, show) => `${or(one.at_rest?.[field], show)} → ${or(one.under_load?.[field], show)}`;
  const harm = (one) => [keyOf(one.variant, one.label), both(one, "rtt_ms", shortMs), or(one.added_delay_ms?.value, signed(shortMs)), both(one, "loss_percent", percent), both(one, "sent", whole)];
  refill(byId("harm"), namedTable(["Variant", "Round trip", "Added", "Loss", "Pings"], path.variants.map(harm)));
}

export function drawPaths({ paths }, chosen) {
  const columns = paths[0].variants.length <= MOST_COLUMNS ? paths[0].variants : [];
  const row = (path, at) => [
    element("a", { href: `?path=${at + 1}`, ...(at === chosen && { "aria-current": "true" }) }, pathName(path.source, path.dest)),
    ...columns.map(({ variant }) => path.variants[variant]).map((one) => `${or(one.throughput_bps?.value, rate)}${one.standing === "best" ? " ★" : ""}`),
    element("div", { class: "prose" }, path.verdict.headline),
  ];
  refill(byId("path-table"), namedTable(["Path", ...columns.map(({ variant, label }) => keyOf(variant, label)), "Verdict"], paths.map(row)));
}

export function drawHeatMap({ heat_map: map, variants, window }) {
  byId("heat").hidden = !map;
  if (!map) return;
  const cells = map.cells.flat().filter(known);
  const top = Math.max(1, ...cells.map((cell) => cell.median_bps ?? 0));
  const box = (cell) => {
    if (!known(cell?.median_bps)) return element("td", { class: "blank" }, cell ? "no run counts" : "not tried");
    const { counted, planned } = variants[cell.variant];
    const notes = [cell.window_limited && "▤ window-limited", cell.at_top && "★ top", counted < planned && `${counted} of ${planned} runs`].filter(Boolean);
    const attributes = { class: `shade${Math.min(SHADES - 1, Math.floor((SHADES * cell.median_bps) / top))}${cell.window_limited ? " limited" : ""}` };
    if (cell.window_limit_bps) attributes.title = `Window × streams / RTT is ${rate(cell.window_limit_bps)}, and this is ${short(cell.median_bps / cell.window_limit_bps)} times that`;
    return element("td", attributes, element("strong", {}, rate(cell.median_bps)), notes.map((note) => element("small", {}, note)));
  };
  const [down, across] = [map.row_factor, map.column_factor].map(factorName);
  const head = element("tr", {}, element("th", { class: "muted" }, `${across} →`, element("br"), `${down} ↓`), map.columns.map((level) => element("th", { scope: "col" }, level)));
  const lines = map.rows.map((level, at) => element("tr", {}, element("th", { scope: "row" }, level), map.cells[at].map(box)));
  byId("heat-title").textContent = `${down} × ${across}`;
  refill(byId("heat-map"), element("table", {}, element("thead", {}, head), element("tbody", {}, lines)));
  refill(byId("heat-words"), (window?.sentences ?? []).map((sentence) => element("li", {}, sentence)));
  byId("heat-key").textContent = [
    "A stronger blue is faster. ★ is within 10% of the fastest.",
    cells.some((cell) => cell.window_limited) && "▤, with a dashed edge, ran near its limit of window × streams / RTT.",
  ].filter(Boolean).join(" ");
}
