// The time-sequence plot. Chart is a global, from static/vendor.
import { axis } from "../axes.js";
import { colour } from "../colours.js";

const LEAST_DRAG_PX = 6;
const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

const points = (rows) => rows.map(([x, y]) => ({ x, y }));
// Each packet is an upright stroke, from its first byte to its last.
const strokes = (rows) => rows.flatMap(([x, from, to]) => [{ x, y: from }, { x, y: to }, { x, y: NaN }]);
const marks = (rows) => rows.map(([x, y, to]) => ({ x, y, bytes: to - y }));

function datasets(plot) {
  const drawn = (label, data, variable, more) => {
    const ink = colour(variable);
    return { label, data, borderColor: ink, backgroundColor: ink, pointRadius: 0, pointHitRadius: 0, pointHoverRadius: 0, pointStyle: "line", borderWidth: 1.5, ...more };
  };
  const marked = (pointStyle) => ({ showLine: false, pointStyle, pointRadius: 5, pointHoverRadius: 7, pointHitRadius: 4, clip: 8 });
  return [
    drawn("Retransmission", marks(plot.retransmits), "--alarm", marked("crossRot")),
    plot.reordered.length && drawn("Out of order", marks(plot.reordered), "--back", { ...marked("triangle"), backgroundColor: "transparent" }),
    drawn("Data", strokes(plot.data), "--forward", { borderWidth: 2.5, borderCapStyle: "round" }),
    drawn("Acknowledged", points(plot.acks), "--text", { stepped: true, borderWidth: 1 }),
    plot.window.length && drawn("Receive window", points(plot.window), "--back", { stepped: true, borderDash: [6, 3] }),
  ].filter(Boolean);
}

// A window far above the data would flatten everything else, so it may leave the top of the plot.
function heights(plot) {
  let [low, high, edge] = [Infinity, -Infinity, -Infinity];
  for (const rows of [plot.data, plot.retransmits, plot.reordered, plot.acks]) {
    for (const row of rows) [low, high] = [Math.min(low, row[1]), Math.max(high, row.at(-1))];
  }
  for (const [, allowed] of plot.window) edge = Math.max(edge, allowed);
  if (low > high) return { range: {}, windowAbove: false };
  const span = Math.max(high - low, 1000);
  const top = edge > high + span ? high : Math.max(high, edge);
  const max = top + 0.03 * span;
  return { range: { min: Math.max(0, low - 0.03 * span), max }, windowAbove: plot.window.length > 0 && plot.window.every(([, allowed]) => allowed > max) };
}

// Returns whether the receive window is wholly above what is drawn.
export function draw(canvas, plot) {
  const scaled = (title, range, per) => axis({ title, ...range, show: (value) => NUMBER.format(value / per), ticks: { includeBounds: false, maxTicksLimit: 10 } });
  const { range, windowAbove } = heights(plot);
  const tooltip = {
    filter: ({ raw }) => "bytes" in raw,
    callbacks: { title: () => "", label: ({ raw, dataset }) => `${dataset.label} at ${NUMBER.format(raw.x)} s: ${NUMBER.format(raw.bytes)} bytes from ${NUMBER.format(raw.y)}` },
  };
  const options = {
    animation: false, maintainAspectRatio: false, parsing: false, interaction: { mode: "nearest", intersect: true },
    scales: { x: scaled("Seconds into the capture", { min: plot.start_s, max: plot.end_s }, 1), y: scaled("Megabytes into the stream", range, 1e6) },
    plugins: { tooltip, legend: { labels: { color: colour("--muted"), usePointStyle: true } } },
  };
  Chart.getChart(canvas)?.destroy();
  new Chart(canvas, { type: "line", data: { datasets: datasets(plot) }, options });
  return windowAbove;
}

export function onDrag(canvas, selection, zoom) {
  let from = null;
  const end = () => ([from, selection.hidden] = [null, true]);
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    from = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", ({ offsetX }) => {
    if (from === null) return;
    const to = Math.max(0, Math.min(offsetX, canvas.clientWidth));
    selection.hidden = false;
    Object.assign(selection.style, { left: `${Math.min(from, to)}px`, width: `${Math.abs(to - from)}px` });
  });
  canvas.addEventListener("pointerup", ({ offsetX }) => {
    const scale = Chart.getChart(canvas)?.scales.x;
    if (scale && from !== null && Math.abs(offsetX - from) >= LEAST_DRAG_PX) {
      zoom(...[Math.min(from, offsetX), Math.max(from, offsetX)].map((pixel) => Math.max(scale.min, Math.min(scale.max, scale.getValueForPixel(pixel)))));
    }
    end();
  });
  canvas.addEventListener("pointercancel", end);
}
