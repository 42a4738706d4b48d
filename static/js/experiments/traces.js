// An experiment over time: within a run, by the second, and from run to run.
import { axis } from "../axes.js";
import { colour, faded } from "../colours.js";
import { byId, element, refill } from "../dom.js";
import { rate, short, shortMs, volume } from "../numbers.js";
import { clockTime } from "../time.js";
import { crosses, dots, draw } from "./charts.js";
import { keyOf, lookOf } from "./looks.js";
import { known } from "./words.js";

const MEASURES = {
  throughput_bps: ["Throughput", rate], window_bytes: ["Congestion window, over all streams", volume], rtt_ms: ["Round trip, as TCP saw it", shortMs], retransmits: ["Retransmits", short],
};
const MOST_AT_FIRST = 4;
const MOST_FAINT_LINES = 60;
const MOST_MARKS = 12;
let chosen = null;

function median(values) {
  const ordered = values.toSorted((a, b) => a - b);
  return (ordered[(ordered.length - 1) >> 1] + ordered[ordered.length >> 1]) / 2;
}

// Of many variants, a few from the fastest to the slowest.
function atFirst({ variants }) {
  if (variants.length <= MOST_AT_FIRST + 1) return new Set(variants.keys());
  const ranked = variants.filter((one) => one.throughput_bps).toSorted((a, b) => b.throughput_bps.value - a.throughput_bps.value);
  return new Set(Array.from({ length: MOST_AT_FIRST }, (_, step) => ranked[Math.round((step * (ranked.length - 1)) / (MOST_AT_FIRST - 1))]?.variant).filter(known));
}

function linesOf(path, variant, field, show, faint) {
  const { solid, dash, pointStyle, rotation } = lookOf(variant);
  // A tool may end on a sliver of a second, which belongs to no whole one.
  const whole = ({ duration_s: duration, intervals = [] }, { omit_s: omitted = 0 }) => intervals.filter(({ start_s: start }) => !duration || start < duration + omitted - 0.5);
  const runs = path.counted[variant].map(({ result }) => whole(result, path.specs[variant]).map((one) => ({ x: Math.round(one.start_s) + 1, y: one[field] ?? null })));
  const seconds = [...Map.groupBy(runs.flat().filter(({ y }) => known(y)), ({ x }) => x)].toSorted(([a], [b]) => a - b);
  const middle = seconds.map(([x, points]) => ({ x, y: median(points.map(({ y }) => y)) })).map((point) => ({ ...point, says: `${path.variants[variant].label}, second ${point.x}: ${show(point.y)}` }));
  if (!middle.length) return [];
  const every = Math.ceil(middle.length / MOST_MARKS);
  return [
    { data: middle, showLine: true, borderColor: solid, backgroundColor: solid, borderWidth: 2.5, borderDash: dash, pointStyle, rotation, pointRadius: middle.map((_, at) => (at % every ? 0 : 4)), pointBorderWidth: 0, pointHitRadius: 8, clip: false },
    ...(faint ? runs : []).map((data) => ({ data, showLine: true, order: 1, borderColor: faded(solid, 0.25), borderWidth: 1, pointRadius: 0, pointHoverRadius: 0, pointHitRadius: 0 })),
  ];
}

export function drawTraces(path) {
  const shown = chosen ?? atFirst(path);
  if (!byId("traces").children.length) {
    byId("shown").append(...path.variants.map(({ variant, label }) => element("button", { type: "button", value: variant }, keyOf(variant, label))));
    for (const [field, [title]] of Object.entries(MEASURES)) {
      const canvas = element("canvas", { id: `trace-${field}`, role: "img", "aria-label": `${title}, by the second. Each run's details have the figures.` });
      byId("traces").append(element("section", {}, element("h3", {}, title), element("div", { class: "plot" }, canvas)));
    }
  }
  for (const chip of byId("shown").children) {
    chip.ariaPressed = String(shown.has(Number(chip.value)));
    chip.onclick = () => {
      chosen = new Set(shown);
      if (!chosen.delete(Number(chip.value))) chosen.add(Number(chip.value));
      drawTraces(path);
    };
  }
  const faint = [...shown].flatMap((variant) => path.counted[variant]).length <= MOST_FAINT_LINES;
  for (const [field, [, show]] of Object.entries(MEASURES)) {
    const datasets = [...shown].flatMap((variant) => linesOf(path, variant, field, show, faint));
    const scales = { x: axis({ show: (second) => `${second} s`, bounds: "data", ticks: { precision: 0, maxTicksLimit: 10 } }), y: axis({ show, beginAtZero: true, ticks: field === "retransmits" ? { precision: 0 } : {} }) };
    draw(byId(`trace-${field}`), { datasets, scales, empty: datasets.length ? null : "No run of the chosen variants has reported this." });
  }
}

export function drawOrder(path) {
  const begun = path.trials.filter(({ start }) => start).toSorted((a, b) => Date.parse(a.start) - Date.parse(b.start));
  const ordered = [...begun, ...path.trials.filter(({ start }) => !start)];
  const places = new Map(ordered.map(({ number }, at) => [number, at + 1]));
  const point = (trial) => {
    const [y, omitted] = [trial.result?.throughput_bps, path.omitted.get(trial.number)];
    const says = [`Run ${trial.number}`, trial.start && clockTime(trial.start), path.variants[trial.variant].label, known(y) && rate(y), omitted?.reason].filter(Boolean).join(" · ");
    return { x: places.get(trial.number), y, trial: trial.number, says };
  };
  const measured = path.counted.flat().map(({ result }) => result.throughput_bps);
  // A run without a measurement goes above the rest: on the axis it would read as zero.
  const omitted = ordered.filter(({ number }) => path.omitted.has(number)).map(point);
  const when = (place) => ordered[place - 1]?.start;
  refill(byId("order-key"), path.variants.map(({ variant, label }) => keyOf(variant, label)));
  draw(byId("order"), {
    datasets: [...path.counted.map((trials, variant) => dots(variant, trials.map(point))), { ...crosses(omitted.map((one) => ({ ...one, y: 1 }))), yAxisID: "top" }],
    empty: measured.length || omitted.length ? null : "No run has ended so far.",
    scales: {
      x: axis({ show: (place) => (when(place) ? clockTime(when(place)).slice(0, 8) : ""), min: 0.5, max: ordered.length + 0.5, grid: { display: false }, ticks: { precision: 0, includeBounds: false, maxTicksLimit: 10, autoSkipPadding: 20 } }),
      y: axis({ show: rate, display: measured.length > 0, min: 0, grace: "12%" }),
      top: { type: "linear", display: false, axis: "y", min: 0, max: 1.02 },
    },
    behind: ({ ctx, chartArea: { top, height }, scales: { x } }) => {
      ctx.fillStyle = faded(colour("--edge"), 0.13);
      ordered.forEach(({ round }, at) => {
        const [from, to] = [at + 0.5, at + 1.5].map((edge) => Math.round(x.getPixelForValue(edge)));
        if (round % 2) ctx.fillRect(from, top, to - from, height);
      });
    },
  });
}
