// Series as Chart.js datasets, and the vertical axis that suits them.
import { faded } from "../colours.js";
import { percent } from "../numbers.js";
import { reachMs } from "./measures.js";
import { strokeOf } from "./palette.js";
import { pathName } from "./view.js";

const LOSS_TICKS = [0, 0.001, 0.01, 0.1, 1, 10, 100];

function lineOf(series, field, measure) {
  const gapAfter = new Set(series.gaps.map(([before]) => before));
  const line = [];
  for (const point of series.points) {
    const value = point[field] ?? null;
    line.push({ x: point.x, y: value !== null && measure.height ? measure.height(value) : value, value });
    if (gapAfter.has(point.time)) line.push({ x: point.x + 1, y: null });
  }
  return line;
}

const isBlank = (point) => (point?.y ?? null) === null;
const alone = (line) => line.filter((point, at) => !isBlank(point) && (line.length < 60 || (isBlank(line[at - 1]) && isBlank(line[at + 1]))));
const column = (group, field) => group.flatMap((series) => series.points.map((point) => point[field] ?? null)).filter((value) => value !== null);

// Dots and crosses are painted by a plugin: as datasets, each would cost its own options.
export function drawingOf(series, measure, ceiling) {
  const { solid, dash } = strokeOf(series);
  const common = { label: pathName(series), borderColor: solid, pointRadius: 0, borderJoinStyle: "round" };
  const main = lineOf(series, measure.main, measure);
  const datasets = [{ ...common, role: "main", data: main, borderWidth: 1.6, borderDash: dash }];
  const symbols = alone(main).map(({ x, y }) => ({ x, y, shape: "circle" }));
  const differs = (field) => series.points.some((point) => (point[field] ?? point[measure.main]) !== point[measure.main]);
  if (measure.band?.some(differs)) {
    const [low, high] = measure.band.map((field) => lineOf(series, field, measure));
    datasets.push({ ...common, role: "low", borderWidth: 0, data: low }, { ...common, role: "high", borderWidth: 0, data: high, fill: "-1", backgroundColor: faded(solid, 0.25) });
    symbols.push(...[low, high].flatMap(alone).filter(() => !measure.extremes).map(({ x, y }) => ({ x, y, shape: "line" })));
  }
  measure.extremes?.forEach((field, at) => {
    const data = lineOf(series, field, measure);
    datasets.push({ ...common, role: at ? "max" : "min", data, borderWidth: 0.8, borderColor: faded(solid, at ? 0.45 : 0.8) });
    symbols.push(...alone(data).map(({ x, y }) => ({ x, y, shape: "line" })));
    symbols.push(...data.filter(({ y }) => y !== null && y > ceiling).map(({ x }) => ({ x, share: 1, shape: "triangle" })));
  });
  for (const point of series.points) {
    if (measure.peak && point[measure.peak] > point[measure.main] * 1.5) symbols.push({ x: point.x, y: measure.height(point[measure.peak]), shape: "triangle" });
    if (point.failed || point.bad) symbols.push({ x: point.x, share: series.forward ? 0.94 : 0.84, shape: "crossRot" });
  }
  return { datasets, symbols: symbols.map((symbol) => ({ ...symbol, solid })) };
}

// `clipped` is the highest value, if that is off the scale.
export function axisOf(group, measure, limits) {
  if (measure.height) {
    const highest = Math.max(0.1, ...column(group, measure.peak), ...limits);
    const shown = LOSS_TICKS.slice(0, LOSS_TICKS.findIndex((tick) => tick >= Math.min(100, highest)) + 1);
    const ticks = shown.filter((_, at) => !measure.minor || at % 2 === 0).map((tick) => ({ value: measure.height(tick), label: percent(tick) }));
    // Zero stands clear of the floor, so that a clean path has a line and a silent one has none.
    return { min: -0.25, max: measure.height(shown.at(-1)) + 0.1, ticks };
  }
  if (!measure.extremes) return { suggestedMin: 0, suggestedMax: measure.limitScale ? Math.max(1, ...limits) : measure.minor ? 10 : undefined };
  // One slow packet must not flatten the rest: what is far above every quartile is marked at the top.
  const usual = [...column(group, measure.main), ...column(group, measure.band[1])];
  if (!usual.length) return {};
  const [low, high, highest] = [Math.min(...usual, ...column(group, measure.extremes[0])), Math.max(...usual), Math.max(...column(group, measure.extremes[1]))];
  const ceiling = high + Math.max(2 * (high - low), Math.abs(high) / 2, 1);
  return highest > ceiling ? { max: ceiling, clipped: highest } : {};
}

// The spans in which none of the series has a result.
export function silences(group, { start, end }) {
  const heard = group.flatMap((series) => {
    const gapAfter = new Set(series.gaps.map(([before]) => before));
    const reach = reachMs(series);
    return series.points.map((point, at, points) => {
      const next = gapAfter.has(point.time) ? point.x + reach : points[at + 1]?.x;
      return [point.x - reach, next ?? point.x + 2 * reach]; // the next result may not be due yet
    });
  });
  const spans = [];
  let reached = start;
  for (const [from, to] of [...heard.sort((a, b) => a[0] - b[0]), [end, end]]) {
    if (from > reached) spans.push([reached, from]);
    reached = Math.max(reached, to);
  }
  return spans;
}
