// One measure of one test over time, both directions. Chart and luxon are globals, from static/vendor.
import { element, refill, resolvedColour } from "./dom.js";

const short = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 8 });

// Logarithmic above this much loss and linear below, so that 0, 0.005% and 100% all show.
const LOSS_KNEE = 0.0005;
const lossHeight = (percent) => Math.log10(1 + percent / LOSS_KNEE);
const LOSS_TICKS = [0, 0.001, 0.01, 0.1, 1, 10, 100];

const delay = (title, metric) => ({ title, metric, unit: " ms", main: "median_ms", band: ["min_ms", "max_ms"], about: "median, shaded from least to most" });
const loss = (title) => ({ title, metric: "loss", unit: "%", main: "loss_percent", peak: "worst_loss_percent", height: lossHeight, about: "of packets sent" });

const responseTime = { title: "Response time", metric: "time", unit: " ms", main: "time_ms", band: ["min_ms", "max_ms"], about: "to the whole answer" };

const MEASURES = {
  dns: [responseTime],
  http: [responseTime],
  plugin: [],
  throughput: [{ title: "Throughput", metric: "throughput", unit: " Mbit/s", scale: 1e-6, main: "throughput_bps", band: ["min_bps", "max_bps"], about: "as received" }],
  latency: [loss("Packet loss"), delay("One-way delay", "delay")],
  rtt: [delay("Round-trip time", "rtt"), loss("Round-trip loss")],
};

export const KINDS = ["throughput", "latency", "rtt", "dns", "http", "plugin"];
const MOST_LABELS = 12;

// A plugin has a graph for each item of its performance data, which this copies into fields of the points.
export function measuresOf(group) {
  if (group[0].kind !== "plugin") return MEASURES[group[0].kind];
  const points = group.flatMap((series) => series.points);
  const labels = [...new Set(points.flatMap((point) => Object.keys(point.values)))].sort().slice(0, MOST_LABELS);
  return labels.map((label) => {
    const fields = ["mean", "min", "max"].map((part) => `${part} ${label}`);
    for (const point of points) fields.forEach((field, at) => (point[field] = point.values[label]?.[at] ?? null));
    return { title: label, metric: "value", unit: "", main: fields[0], band: fields.slice(1), about: "performance data" };
  });
}

function lineOf(series, field, measure) {
  const gapAfter = new Set(series.gaps.map(([before]) => before));
  return series.points.flatMap((point) => {
    const x = Date.parse(point.time);
    const value = point[field] === null ? null : point[field] * (measure.scale ?? 1);
    const drawn = { x, y: value !== null && measure.height ? measure.height(value) : value, value, point };
    return gapAfter.has(point.time) ? [drawn, { x: x + 1, y: null }] : [drawn];
  });
}

// A point with no neighbour draws no line, so it needs a dot.
function dotIfAlone({ dataset: { data }, dataIndex: at }) {
  return data.length < 40 || ((data[at - 1]?.y ?? null) === null && (data[at + 1]?.y ?? null) === null) ? 2.2 : 0;
}

function datasetsOf(series, measure, forward) {
  const colour = resolvedColour(forward ? "--forward" : "--back");
  const label = `${series.source} → ${series.dest}`;
  const common = { label, borderColor: colour, backgroundColor: colour };
  const datasets = [{ ...common, role: "main", data: lineOf(series, measure.main, measure), borderWidth: 2, borderDash: forward ? [] : [6, 3], pointRadius: dotIfAlone }];
  if (measure.band) {
    const shade = { ...common, borderWidth: 0, pointRadius: 0, backgroundColor: colour.replace("rgb(", "rgba(").replace(")", ", 0.14)") };
    datasets.push({ ...shade, data: lineOf(series, measure.band[0], measure) }, { ...shade, data: lineOf(series, measure.band[1], measure), fill: "-1" });
  }
  if (measure.peak) {
    const peaks = lineOf(series, measure.peak, measure).filter(({ value, point }) => value > point?.[measure.main]);
    datasets.push({ ...common, role: "peak", data: peaks, showLine: false, pointStyle: "triangle", pointRadius: 3 });
  }
  const failures = series.points.filter(({ failed, bad }) => failed || bad).map((point) => ({ x: Date.parse(point.time), y: forward ? 0.96 : 0.88, point }));
  datasets.push({ ...common, role: "failed", data: failures, yAxisID: "marks", showLine: false, pointStyle: "crossRot", pointRadius: 4, borderWidth: 1.5 });
  return datasets;
}

function describe({ dataset, raw: { value, point } }, measure) {
  if (dataset.role === "failed") return `${dataset.label}: ${point.failed + (point.bad ?? 0)} of ${point.results} tests failed${point.bad ? " or had no good answer" : ""}`;
  const amount = `${dataset.label}: ${short(value)}${measure.unit}`;
  if (dataset.role === "peak") return `${amount} in the worst result`;
  if (measure.peak) return `${amount} (${point.lost.toLocaleString("en")} of ${point.sent.toLocaleString("en")} packets)`;
  const [low, high] = measure.band.map((field) => point[field]);
  return low === null || high === null || low === high ? amount : `${amount} (${[low, high].map((x) => short(x * (measure.scale ?? 1))).join(" to ")})`;
}

const limitLines = {
  id: "limits",
  beforeDatasetsDraw({ ctx, chartArea, scales }, _, { lines = [] }) {
    for (const { y, colour, text } of lines.filter(({ y }) => y >= scales.y.min && y <= scales.y.max)) {
      const pixel = scales.y.getPixelForValue(y);
      ctx.save();
      Object.assign(ctx, { strokeStyle: colour, fillStyle: Chart.defaults.color, font: "11px system-ui, sans-serif" });
      ctx.setLineDash([2, 3]);
      ctx.beginPath();
      ctx.moveTo(chartArea.left, pixel);
      ctx.lineTo(chartArea.right, pixel);
      ctx.stroke();
      ctx.fillText(text, chartArea.left + 6, pixel - 4);
      ctx.restore();
    }
  },
};

function optionsFor(measure) {
  const lossAxis = {
    min: 0,
    max: lossHeight(100),
    afterBuildTicks: (axis) => (axis.ticks = LOSS_TICKS.map((percent) => ({ value: lossHeight(percent) }))),
    ticks: { autoSkip: false, callback: (_, index) => `${LOSS_TICKS[index]}%` },
  };
  const plainAxis = { beginAtZero: true, grace: "8%", ticks: { maxTicksLimit: 6, callback: (value) => `${short(value)}${measure.unit}` } };
  const displayFormats = { second: "HH:mm:ss", minute: "HH:mm", hour: "d MMM HH:mm", day: "d MMM", month: "MMM yyyy" };
  return {
    animation: false,
    maintainAspectRatio: false,
    parsing: false,
    interaction: { mode: "nearest", axis: "x", intersect: false },
    datasets: { line: { clip: 5 } },
    scales: {
      x: {
        type: "time",
        adapters: { date: { zone: "utc" } },
        time: { displayFormats, tooltipFormat: "yyyy-MM-dd HH:mm:ss 'UTC'" },
        ticks: { maxRotation: 0, autoSkipPadding: 40 },
        afterFit: (axis) => (axis.paddingRight = 30),
      },
      // One width for every chart, so that their time axes line up.
      y: { ...(measure.height ? lossAxis : plainAxis), afterFit: (axis) => (axis.width = 92) },
      marks: { axis: "y", type: "linear", display: false, min: 0, max: 1 },
    },
    plugins: {
      legend: { align: "end", onClick: null, labels: { boxHeight: 0, filter: (item, { datasets }) => datasets[item.datasetIndex].role === "main" } },
      tooltip: { filter: ({ dataset, raw }) => dataset.role && raw.y !== null, callbacks: { label: (item) => describe(item, measure) } },
    },
  };
}

export class HistoryChart {
  constructor(measure) {
    Chart.defaults.color = resolvedColour("--muted");
    Chart.defaults.borderColor = resolvedColour("--line");
    this.measure = measure;
    this.heading = element("h2");
    this.empty = element("p", { class: "muted" }, "No results in this range");
    this.canvas = element("canvas", { role: "img", "aria-label": `${measure.title} over time, both directions` });
    this.node = element("section", { class: "card", "data-metric": measure.metric }, this.heading, element("div", { class: "chart" }, this.canvas, this.empty));
  }

  // `cell` is the forward direction's, and gives the limits to draw.
  draw({ group, source, cell, start, end }) {
    const { measure } = this;
    this.chart ??= new Chart(this.canvas, { type: "line", data: { datasets: [] }, options: optionsFor(measure), plugins: [limitLines] });
    const datasets = group.flatMap((series) => datasetsOf(series, measure, series.source === source));
    const drawn = (role) => datasets.some((dataset) => dataset.role === role && dataset.data.length);
    const { test, ip_version: family, bucket_s: bucket } = group[0];
    const notes = [
      `${test}, IPv${family}${group.some(({ active }) => active) ? "" : ", no longer run"}`,
      measure.about,
      bucket && `averaged over ${luxon.Duration.fromObject({ seconds: bucket }).rescale().toHuman()}`,
      drawn("peak") && "▲ worst result",
      drawn("failed") && "× failed test",
    ];
    refill(this.heading, measure.title, element("span", { class: "muted" }, notes.filter(Boolean).join(" · ")));
    this.empty.hidden = drawn("main");
    this.chart.data.datasets = datasets;
    Object.assign(this.chart.options.scales.x, { min: Date.parse(start), max: Date.parse(end) });
    const limits = ["warning", "critical"].filter((level) => (cell?.[level] ?? null) !== null);
    this.chart.options.plugins.limits = {
      lines: limits.map((level) => ({ y: measure.height?.(cell[level]) ?? cell[level], colour: resolvedColour("--fill", level), text: level })),
    };
    this.chart.update();
  }

  destroy() {
    this.chart?.destroy();
  }
}
