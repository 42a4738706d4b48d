// A row for each variant, with a mark for every run: throughput, retransmits and the delay to others.
import { axis } from "../axes.js";
import { colour, faded } from "../colours.js";
import { byId } from "../dom.js";
import { rate, shortMs, whole } from "../numbers.js";
import { crosses, dots, draw } from "./charts.js";
import { lookOf } from "./looks.js";
import { interval, known, or, roundTrip } from "./words.js";

const LANE = 0.68; // down a row. Its words take the top
const rowHeight = (count) => (count > 6 ? 46 : 74);
// By round, so that a mark stays where it is as others arrive.
const scatter = (trial, width) => (((trial.round * 0.618) % 1) - 0.5) * width;

function words({ ctx, chartArea: { left, right, width }, scales: { y } }, row, label, figures) {
  const family = getComputedStyle(document.body).fontFamily;
  const top = y.getPixelForValue(row);
  Object.assign(ctx, { fillStyle: colour("--line"), textBaseline: "top" }).fillRect(left, top, width, 1);
  Object.assign(ctx, { font: `600 12px ${family}`, fillStyle: colour("--text"), textAlign: "left" }).fillText(label, left + 4, top + 5, width - 8);
  const room = width - ctx.measureText(label).width - 20;
  Object.assign(ctx, { font: `12px ${family}`, textAlign: "right" });
  ctx.fillText(figures.find((text) => ctx.measureText(text).width <= room) ?? "", right - 2, top + 5);
}

function rows(id, path, { datasets, show, figures, empty, behind, inFront, ticks }) {
  const count = path.variants.length;
  draw(byId(id), {
    datasets, behind,
    empty: datasets.some(({ data }) => data.length) ? null : empty,
    height: count * rowHeight(count) + 34,
    scales: { x: axis({ show, grace: "4%", min: 0, ticks }), y: { display: false, reverse: true, min: 0, max: count } },
    inFront: (chart) => (inFront?.(chart), path.variants.forEach((one, row) => words(chart, row, one.label, figures(one)))),
  });
}

function strip(id, path, field, show, empty, ticks) {
  const point = (trial) => {
    const [value, omitted] = [trial.result[field], path.omitted.get(trial.number)];
    return { x: value, y: trial.variant + LANE + scatter(trial, 0.26), trial: trial.number, says: `Run ${trial.number}: ${show(value)}${omitted ? `. Left out: ${omitted.reason}` : ""}` };
  };
  const points = (trials) => trials.filter(({ result }) => known(result?.[field])).map(point);
  const mark = (paint) => ({ ctx, scales: { x, y } }) => {
    for (const { variant, [field]: estimate } of path.variants) {
      const [top, bottom] = [-0.22, 0.22].map((edge) => y.getPixelForValue(variant + LANE + edge));
      if (estimate) paint(ctx, estimate, (value) => x.getPixelForValue(value), top, bottom - top, variant);
    }
  };
  rows(id, path, {
    show, empty, ticks,
    datasets: [...path.counted.map((trials, variant) => dots(variant, points(trials))), crosses(points(path.trials.filter(({ number }) => path.omitted.has(number))))],
    figures: ({ [field]: estimate, counted }) => (estimate ? [[show(estimate.value), known(estimate.low) && `(${interval(estimate, show)})`].filter(Boolean).join("  "), show(estimate.value)] : [counted ? "not reported" : "no run counts"]),
    behind: mark((ctx, { low, high }, at, top, height, variant) => known(low) && Object.assign(ctx, { fillStyle: faded(lookOf(variant).solid, 0.2) }).fillRect(at(low), top, Math.max(1, at(high) - at(low)), height)),
    inFront: mark((ctx, { value }, at, top, height) => Object.assign(ctx, { fillStyle: colour("--text") }).fillRect(at(value) - 1, top - 2, 2, height + 4)),
  });
}

function delays(path, empty) {
  const lane = (field, words, down) => (trials) => trials.filter(({ result }) => known(roundTrip(result[field]))).map((trial) => {
    const x = roundTrip(trial.result[field]);
    return { x, y: trial.variant + down + scatter(trial, 0.08), trial: trial.number, says: `Run ${trial.number}: ${shortMs(x)} ${words}` };
  });
  const [rest, load] = [lane("at_rest", "at rest", LANE - 0.14), lane("under_load", "under load", LANE + 0.14)];
  rows("delay", path, {
    show: shortMs, empty,
    datasets: path.counted.flatMap((trials, variant) => [dots(variant, rest(trials), { hollow: true }), dots(variant, load(trials))]),
    figures: (one) => [one.at_rest || one.under_load ? `${or(one.at_rest?.rtt_ms, shortMs)} → ${or(one.under_load?.rtt_ms, shortMs)}` : "not measured"],
  });
}

export function drawStrips(path) {
  const otherwise = (text) => (path.counted.flat().length ? text : "No run counts so far.");
  strip("throughput", path, "throughput_bps", rate, otherwise(""));
  strip("retransmits", path, "retransmits", whole, otherwise("No run reported retransmits. UDP has none."), { precision: 0 });
  delays(path, otherwise("No ping was answered beside these runs, so the delay to others is not known."));
}
