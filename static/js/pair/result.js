// One run in full: its figures, per-second detail, delay histogram, command and raw output.
import { axis } from "../axes.js";
import { colour } from "../colours.js";
import { element, mark } from "../dom.js";
import { ms, percent, rate, short, whole } from "../numbers.js";
import { duration } from "./format.js";
import { hopList } from "./routes.js";
import { first } from "./view.js";

const HISTOGRAM_BUCKET_MS = 0.1;
const MOST_BARS = 120;
const FIGURES = {
  throughput_bps: ["Throughput", rate], offered_bps: ["Offered", rate], retransmits: ["Retransmits", whole], protocol: ["Protocol", (name) => name.toUpperCase()],
  duration_s: ["Duration", (s) => `${short(s)} s`], congestion: ["Congestion control", String], sender_cpu_percent: ["Sender CPU", percent], receiver_cpu_percent: ["Receiver CPU", percent],
  sent: ["Sent", whole], lost: ["Lost", whole], duplicates: ["Duplicates", whole], reordered: ["Reordered", whole], host_dropped: ["Dropped by a host", whole],
  jitter_ms: ["Jitter", ms], clock_trusted: ["Clocks", (trusted) => (trusted ? "trusted" : "not trusted")], clock_error_ms: ["Clock error", ms],
  during_throughput: ["During a test on", ({ host }) => host], path_mtu: ["Path MTU", String], status: ["Status", String], answer: ["Answer", String], time_ms: ["Response time", ms],
};
const QUANTILES = { min: "Minimum", p25: "25th percentile", median: "Median", mean: "Mean", p75: "75th percentile", p95: "95th percentile", max: "Maximum" };
const PER_SECOND = { throughput_bps: FIGURES.throughput_bps, retransmits: FIGURES.retransmits, loss_percent: ["Loss", percent], window_bytes: ["Window", (bytes) => `${short(bytes / 2 ** 20)} MiB`], rtt_ms: ["RTT", ms], cpu_percent: ["CPU", percent] };

export function headline(result) {
  if (result.outcome === "failed") return `The test failed: ${result.error}`;
  if (result.kind === "trace") return `${result.reached ? "Reached" : "Not reached"} in ${result.hops.length} hops`;
  const median = result.delay_ms?.median ?? result.delay_ms?.mean;
  const parts = [
    "throughput_bps" in result && rate(result.throughput_bps), "retransmits" in result && `${whole(result.retransmits)} retransmits`,
    "lost" in result && `${whole(result.lost)} of ${whole(result.sent)} packets lost`, median !== undefined && ms(median),
    result.answer ?? result.status, "time_ms" in result && ms(result.time_ms),
  ];
  return parts.filter(Boolean).join(", ");
}

function bars(title, labels, values, show) {
  const canvas = element("canvas", { role: "img", "aria-label": title });
  const options = {
    animation: false, maintainAspectRatio: false,
    scales: { x: axis({ type: "category", grid: { display: false } }), y: axis({ show, ticks: { precision: 0 } }) },
    plugins: { legend: false, tooltip: { callbacks: { label: ({ raw }) => show(raw) } } },
  };
  const figure = element("section", {}, element("h3", {}, title), element("div", { class: "chart" }, canvas));
  new Chart(canvas, { type: "bar", data: { labels, datasets: [{ data: values, backgroundColor: colour("--forward"), maxBarThickness: 40 }] }, options });
  return figure;
}

function histogram(buckets) {
  const [low, high] = [Math.min, Math.max].map((pick) => pick(...buckets.map(([bucket]) => bucket)));
  const step = Math.ceil((high - low + 1) / MOST_BARS);
  const counts = new Array(Math.floor((high - low) / step) + 1).fill(0);
  for (const [bucket, packets] of buckets) counts[Math.floor((bucket - low) / step)] += packets;
  return bars("Packets by delay", counts.map((_, at) => ms((low + (at + 1) * step - 1) * HISTOGRAM_BUCKET_MS)), counts, whole);
}

function perSecond(intervals) {
  const columns = Object.entries(PER_SECOND).filter(([field]) => intervals.some((one) => field in one));
  const row = (one) => element("tr", {}, element("td", {}, short(one.start_s)), columns.map(([field, [, show]]) => element("td", { class: "nowrap" }, field in one ? show(one[field]) : "")));
  const head = element("tr", {}, ["Second", ...columns.map(([, [name]]) => name)].map((name) => element("th", {}, name)));
  const table = element("table", { class: "list" }, element("thead", {}, head), element("tbody", {}, intervals.map(row)));
  return [
    bars("Throughput by the second", intervals.map((one) => `${short(one.start_s)} s`), intervals.map((one) => one.throughput_bps ?? null), rate),
    element("div", { class: "scroll tall", tabindex: 0, role: "region", "aria-label": "By the second" }, table),
  ];
}

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function rawOutput({ command, output, time, kind }) {
  const block = (title, text) => (text ? element("section", {}, element("h3", {}, title), element("pre", { tabindex: 0 }, text)) : null);
  if (command || output) return [block("Command", command?.map(quoted).join(" ")), block("Raw output", output)];
  const expired = Date.now() - Date.parse(time) > first.keep_s.output * 1000;
  const never = kind === "latency" ? "No command or raw output came with this result: Meshglass's own streams have none." : "No command or raw output came with this result.";
  return element("p", { class: "muted" }, expired ? `Commands and raw output are kept for ${duration(first.keep_s.output)}, so this run's have expired.` : never);
}

function pings({ sent, lost, delay_ms }) {
  const median = delay_ms?.median ?? delay_ms?.mean;
  return `${median === undefined ? "" : `${ms(median)}, `}${whole(lost)} of ${whole(sent)} lost`;
}

function effects(all) {
  const named = (took) => all.filter((one) => (one.took ?? null) === took).map((one) => `${one.setting} ${one.wanted}${took === false && one.seen ? ` (saw ${one.seen})` : ""}`).join(", ");
  return [[false, "Did not take effect"], [null, "Not checked"], [true, "Took effect"]]
    .filter(([took]) => named(took))
    .map(([took, title]) => element("p", { class: took ? "muted" : "" }, took === false ? mark("warning") : null, ` ${title}: ${named(took)}.`));
}

export function forgetCharts(node) {
  for (const canvas of node.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
}

export function resultView(result) {
  const figures = [
    ...Object.entries(FIGURES).filter(([field]) => field in result).map(([field, [name, show]]) => [name, show(result[field])]),
    ...Object.entries({ at_rest: "Ping at rest", under_load: "Ping under load" }).filter(([field]) => field in result).map(([field, name]) => [name, pings(result[field])]),
    ...Object.entries(result.delay_ms ?? {}).map(([field, value]) => [QUANTILES[field], ms(value)]),
    ...Object.entries(result.values ?? {}).map(([name, value]) => [name, short(value)]),
  ];
  return element(
    "div",
    { class: "result" },
    element("p", {}, element("strong", {}, headline(result)), result.warning ? ` (${result.warning})` : null),
    effects(result.effects ?? []),
    figures.length ? element("dl", {}, figures.map(([name, value]) => element("div", {}, element("dt", { class: "muted" }, name), element("dd", {}, value)))) : null,
    result.intervals?.length ? perSecond(result.intervals) : null,
    result.histogram?.length ? histogram(result.histogram) : null,
    Array.isArray(result.hops) ? hopList(result) : null,
    rawOutput(result),
  );
}
