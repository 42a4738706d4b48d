// What the graphs of an experiment share. Chart is a global, from static/vendor.
import { colour, faded } from "../colours.js";
import { element } from "../dom.js";
import { lookOf } from "./looks.js";

export function dots(variant, data, { hollow = false } = {}) {
  const { solid, pointStyle, rotation } = lookOf(variant);
  return { data, pointStyle, rotation, pointRadius: 4.5, pointHoverRadius: 7, borderColor: solid, backgroundColor: faded(solid, hollow ? 0 : 0.65), clip: false };
}

export const crosses = (data) => ({ data, pointStyle: "crossRot", pointRadius: 5.5, pointHoverRadius: 8, borderWidth: 2, borderColor: colour("--alarm"), clip: false });

// A point may carry `says`, for its tooltip, and `trial`, which a click opens. With `empty`, that text stands in for the graph.
export function draw(canvas, { datasets, scales, behind, inFront, empty, height }) {
  const plot = canvas.parentNode;
  plot.querySelector("p")?.remove();
  plot.style.height = height && !empty ? `${height}px` : "";
  plot.classList.toggle("empty", Boolean(empty));
  if (empty) {
    Chart.getChart(canvas)?.destroy();
    return plot.append(element("p", { class: "muted" }, empty));
  }
  const trialAt = ([hit], chart) => hit && chart.data.datasets[hit.datasetIndex].data[hit.index].trial;
  const options = {
    animation: false, maintainAspectRatio: false, scales,
    layout: { autoPadding: false, padding: { left: 6, right: 10, top: 8 } },
    onHover: (_, hits, chart) => (canvas.style.cursor = trialAt(hits, chart) ? "pointer" : ""),
    onClick: (_, hits, chart) => trialAt(hits, chart) && document.dispatchEvent(new CustomEvent("openrun", { detail: trialAt(hits, chart) })),
    plugins: { legend: false, tooltip: { displayColors: false, filter: ({ raw }) => raw.says, callbacks: { title: () => "", label: ({ raw }) => raw.says } } },
  };
  const paint = (which) => (chart) => (chart.ctx.save(), canvas.painters[which]?.(chart), chart.ctx.restore());
  canvas.painters = { behind, inFront };
  const old = Chart.getChart(canvas);
  if (old) Object.assign(old, { data: { datasets }, options }).update("none");
  else new Chart(canvas, { type: "scatter", data: { datasets }, options, plugins: [{ id: "painter", beforeDatasetsDraw: paint("behind"), afterDatasetsDraw: paint("inFront") }] });
}
