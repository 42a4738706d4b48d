// The trend's lines and the distance's dots. Chart is a global, from static/vendor.
import { axis } from "../axes.js";
import { colour } from "../colours.js";

// Lines differ in shape and dash as well as in colour.
const SHAPES = ["circle", "triangle", "rect", "rectRot", "crossRot", "star", "cross"];
const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3]];
const FIGURE = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

const bandEdges = (edges, unit) => ({
  id: "bands",
  beforeDatasetsDraw({ ctx, chartArea: { left, right }, scales: { y } }) {
    ctx.save();
    ctx.fillStyle = colour("--muted");
    ctx.textAlign = "right";
    let lastLabel = Infinity;
    for (const edge of edges.filter((value) => value > y.min && value < y.max)) {
      const at = y.getPixelForValue(edge);
      if (lastLabel - at < 16) continue;
      ctx.fillRect(left, at, right - left, 1);
      ctx.fillText(`Band edge, ${edge} ${unit}`, right - 4, (lastLabel = at) - 4);
    }
    ctx.restore();
  },
});

function trend({ labels, lines, edges, unit, axis: title, from_zero: beginAtZero }) {
  const datasets = lines.map(({ name, values }, index) => {
    const ink = colour(index ? `--variant${index - 1}` : "--text");
    // A value between two gaps has no line, so it needs its dot.
    const pointRadius = values.map((_, at) => (values.length <= 60 || ((values[at - 1] ?? values[at + 1] ?? null) === null) ? 3.5 : 0));
    return { label: name, data: values, borderColor: ink, backgroundColor: ink, borderWidth: index ? 1.5 : 3, borderDash: DASHES[index % DASHES.length], pointStyle: SHAPES[index], pointRadius, clip: false };
  });
  const y = axis({ title, show: FIGURE.format, ...(beginAtZero ? { beginAtZero } : { max: 100 }) });
  const label = ({ dataset, raw }) => `${dataset.label}: ${FIGURE.format(raw)} ${unit}`;
  return {
    config: { type: "line", data: { labels, datasets }, plugins: [bandEdges(edges, unit)] },
    options: { scales: { x: axis({ type: "category", ticks: { maxTicksLimit: 24, autoSkipPadding: 20 } }), y }, interaction: { mode: "index", intersect: false } },
    tooltip: { callbacks: { label }, filter: ({ raw }) => raw !== null },
  };
}

function distance({ points, ms_per_km: msPerKm }) {
  const furthest = Math.max(...points.map(({ x }) => x));
  const dots = (verdict, label, variable, pointStyle, pointRadius) => {
    const ink = colour(variable);
    return { label, data: points.filter((point) => point.verdict === verdict), borderColor: ink, backgroundColor: ink, pointStyle, pointRadius };
  };
  const direct = { label: "Direct, at 0.6c", data: [0, furthest].map((x) => ({ x, y: x * msPerKm })), showLine: true, pointRadius: 0, pointHitRadius: 0, pointStyle: "line", borderWidth: 1.5, borderColor: colour("--text") };
  const datasets = [dots("detour", "Detour", "--back", "triangle", 4.5), dots("too-quick", "Faster than light", "--variant3", "rectRot", 4.5), dots("usual", "Other pairs", "--forward", "circle", 2), direct];
  const onClick = (_, [hit], chart) => {
    const link = hit && chart.data.datasets[hit.datasetIndex].data[hit.index].link;
    if (link) location.assign(link);
  };
  return {
    config: { type: "scatter", data: { datasets: datasets.filter(({ data }) => data.length) } },
    options: { scales: { x: axis({ title: "Distance, km", beginAtZero: true }), y: axis({ title: "Round-trip time, ms", beginAtZero: true }) }, onClick },
    tooltip: { callbacks: { label: ({ raw }) => `${raw.name}: ${raw.y.toFixed(1)} ms, ${Math.round(raw.x)} km` }, filter: ({ raw }) => raw.name },
  };
}

export function drawGraph(canvas, chart) {
  const { config, options, tooltip } = { trend, distance }[chart.kind](chart);
  const legend = { position: "bottom", labels: { color: colour("--text"), usePointStyle: true, boxHeight: 7 } };
  Chart.getChart(canvas)?.destroy();
  new Chart(canvas, { ...config, options: { ...options, animation: false, maintainAspectRatio: false, devicePixelRatio: Math.max(2, devicePixelRatio), plugins: { legend, tooltip } } });
}
