// Graphs over time, and the choice of their range. Chart is a global, from static/vendor.
import { axis } from "../axes.js";
import { withQuery } from "../boards/view.js";
import { colour } from "../colours.js";
import { element, query, refill } from "../dom.js";
import { timeTicks } from "../ticks.js";
import { moment } from "../time.js";

const RANGES = ["15m", "1h", "6h", "1d", "7d", "30d", "1y"];

export const here = (changes) => withQuery(location.pathname, changes, location.search);
export const isLive = () => !query().has("end");
export const rangeQuery = () => Object.fromEntries(["range", "start", "end"].map((key) => [key, query().get(key)]));
export const choices = (node, options) => refill(node, options.map(([text, changes, on]) => element("a", { href: here(changes), ...(on && { "aria-current": "true" }) }, text)));

export function drawRanges(node) {
  const chosen = query().has("start") ? null : query().get("range") ?? "1h";
  choices(node, RANGES.map((range) => [range, { range, start: null, end: null }, range === chosen]));
}

// Time with no point is a break in the line, never a slope or a zero.
export function series(points, stepS, value) {
  return points.flatMap((point, at) => {
    const [x, before] = [Date.parse(point.time), points[at - 1]];
    const isBreak = before && x - Date.parse(before.time) > 1000 * (Math.max(stepS, point.seconds) + stepS / 2);
    return [...(isBreak ? [{ x: x - 1, y: null }] : []), { x, y: value(point) }];
  });
}

const isLone = ({ dataset: { data }, dataIndex: at }) => (data[at - 1]?.y ?? null) === null && (data[at + 1]?.y ?? null) === null;
export const line = (label, data, solid, more = {}) => ({ label, data, borderColor: solid, backgroundColor: solid, borderWidth: 1.6, pointStyle: "circle", pointRadius: (point) => (isLone(point) ? 2.5 : 0), ...more });

export function plot(canvas, datasets, scales, callbacks) {
  const keys = (chart) => Chart.defaults.plugins.legend.labels.generateLabels(chart).map((key, at) => ({ ...key, pointStyle: datasets[at]?.fill ? "rect" : datasets[at]?.showLine === false ? "circle" : "line", lineDash: datasets[at]?.borderDash, lineWidth: 2 }));
  const legend = { position: "bottom", labels: { generateLabels: keys, color: colour("--text"), usePointStyle: true, pointStyleWidth: 22, boxHeight: 8 } };
  const options = { animation: false, maintainAspectRatio: false, parsing: false, interaction: { mode: "index", intersect: false }, scales, plugins: { legend, tooltip: { callbacks } } };
  const old = Chart.getChart(canvas);
  if (!old) return new Chart(canvas, { type: "line", data: { datasets }, options });
  const hidden = old.data.datasets.filter((_, at) => !old.isDatasetVisible(at)).map(({ label }) => label);
  return Object.assign(old, { data: { datasets: datasets.map((one) => ({ ...one, hidden: hidden.includes(one.label) })) }, options }).update("none");
}

export function overTime(canvas, { start, end }, datasets, show, y = {}) {
  const [min, max] = [start, end].map(Date.parse);
  const marks = timeTicks(min, max, Math.max(3, canvas.parentNode.clientWidth / 110), "UTC");
  const scales = { x: axis({ min, max, marks }), y: axis({ show, beginAtZero: true, afterFit: (scale) => (scale.width = 84), ticks: { precision: 0 }, ...y }) };
  plot(canvas, datasets, scales, { title: ([{ parsed }]) => moment(parsed.x), label: ({ dataset, parsed }) => `${dataset.label}: ${show(parsed.y)}` });
}
