// Which graphs a pair's series give.
import { ms, percent, rate, short, whole } from "../numbers.js";

// Logarithmic above this much loss and linear below, so that 0, 0.005% and 100% all show.
const LOSS_KNEE = 0.0002;
const MOST_LABELS = 12;

const loss = (title) => ({ title, metric: "loss", show: percent, main: "loss_percent", peak: "worst_loss_percent", height: (value) => Math.log10(1 + value / LOSS_KNEE) });
const delay = (title, metric) => ({ title, metric, show: ms, main: "median_ms", band: ["p25_ms", "p75_ms"], extremes: ["min_ms", "max_ms"], about: "median, quartiles, min and max" });
const responseTime = { title: "Response time", metric: "time", show: ms, main: "time_ms", band: ["min_ms", "max_ms"] };
const MEASURES = {
  throughput: [
    { title: "Throughput", metric: "throughput", show: rate, limitScale: 1e6, main: "throughput_bps", band: ["min_bps", "max_bps"] },
    { title: "Retransmits", metric: "retransmits", show: whole, main: "retransmits", band: ["min_retransmits", "max_retransmits"], minor: true, optional: true },
  ],
  latency: [loss("Packet loss"), delay("One-way delay", "delay")],
  rtt: [{ ...loss("Round-trip loss"), minor: true }, delay("Round-trip time", "rtt")],
  dns: [responseTime],
  http: [responseTime],
  plugin: [],
};

// A plugin has a graph for each item of its performance data, which this copies into fields of the points.
function pluginMeasures(group) {
  const points = group.flatMap((series) => series.points);
  const labels = [...new Set(points.flatMap((point) => Object.keys(point.values)))].sort().slice(0, MOST_LABELS);
  return labels.map((label) => {
    const fields = ["mean", "min", "max"].map((part) => `${part} ${label}`);
    for (const point of points) fields.forEach((field, at) => (point[field] = point.values[label]?.[at] ?? null));
    return { title: label, label, metric: "value", show: short, main: fields[0], band: fields.slice(1) };
  });
}

// A kind's first test in each direction and family share a graph, then its second, and so on.
export function graphsOf(series) {
  const graphs = new Map();
  for (const kind of Object.keys(MEASURES)) {
    const own = series.filter((one) => one.kind === kind).toSorted((a, b) => b.active - a.active || a.test.localeCompare(b.test));
    const groups = [];
    for (const tests of Map.groupBy(own, (one) => one.ip_version).values()) {
      [...Map.groupBy(tests, (one) => one.test).values()].forEach((ways, slot) => (groups[slot] ??= []).push(...ways));
    }
    groups.forEach((group, slot) => {
      group.sort((a, b) => a.ip_version - b.ip_version || b.forward - a.forward);
      const points = group.flatMap((one) => one.points);
      for (const measure of kind === "plugin" ? pluginMeasures(group) : MEASURES[kind]) {
        if (!measure.optional || points.some((point) => point[measure.main] !== null)) graphs.set(`${kind}/${slot}/${measure.title}`, { measure, group });
      }
    });
  }
  return graphs;
}

// Gives each point its place `x`: the middle of its bucket, kept within the range.
export function place(series, { start, end }) {
  for (const one of series) {
    for (const point of one.points) point.x = Math.min(end, Math.max(start, Date.parse(point.time) + one.bucket_s * 500));
  }
}

// How far from a point the cursor may be and still read it.
export const reachMs = (series) => Math.max(series.bucket_s * 500, series.every_s * 875);

export function pointNear(series, time, slackMs = 0) {
  let best = null;
  for (const point of series.points) if (!best || Math.abs(point.x - time) < Math.abs(best.x - time)) best = point;
  return best && Math.abs(best.x - time) <= Math.max(slackMs, reachMs(series)) ? best : null;
}

// The value, and what stands behind it.
export function reading(point, measure) {
  if (!point) return ["no result", ""];
  const failed = [point.failed && `${point.failed} of ${point.results} runs failed`, point.bad && `${point.bad} had no good answer`].filter(Boolean);
  const value = point[measure.main] ?? null;
  if (value === null) return [point.failed ? "test failed" : "no value", point.results > 1 || point.bad ? failed.join(", ") : ""];
  const [low, high] = (measure.extremes ?? measure.band ?? []).map((field) => point[field]);
  const details = measure.peak
    ? [`${whole(point.lost)} of ${whole(point.sent)}`, point[measure.peak] > value * 1.001 && `worst ${percent(point[measure.peak])}`]
    : [low !== null && high !== null && low !== high && `${measure.show(low)} to ${measure.show(high)}`];
  return [measure.show(value), [...details, ...failed].filter(Boolean).join(", ")];
}
