// One measure over time, in both directions. Chart is a global, from static/vendor.
import { axis } from "../axes.js";
import { colour, faded } from "../colours.js";
import { element, refill } from "../dom.js";
import { duration } from "./format.js";
import { axisOf, drawingOf, silences } from "./lines.js";
import { pointNear, reading } from "./measures.js";
import { strokeName } from "./palette.js";
import { pathName } from "./view.js";

// Every graph and the strip of marks keep these margins, so that their time axes line up.
export const margins = () => ({ left: innerWidth < 600 ? 66 : 84, right: 14 });

const LEVELS = ["warning", "critical"];

// Paints what is behind the lines (silences and marks) and in front of them (symbols).
const painter = (panel) => ({
  id: "painter",
  beforeDatasetsDraw({ ctx, chartArea: { left, right, top, height }, scales: { x } }) {
    ctx.save();
    for (const { from, to, fill } of panel.behind) {
      const [start, end] = [from, to].map((time) => Math.min(right, Math.max(left, x.getPixelForValue(time))));
      ctx.fillStyle = fill;
      ctx.fillRect(start, top, Math.max(1, end - start), height);
    }
    ctx.restore();
  },
  afterDatasetsDraw({ ctx, chartArea: { bottom, height }, scales }) {
    ctx.save();
    for (const { x, y, share, shape, solid } of panel.symbols) {
      ctx.fillStyle = ctx.strokeStyle = solid;
      const look = { pointStyle: shape, radius: { circle: 2.2, crossRot: 4 }[shape] ?? 2.6, borderWidth: ["crossRot", "line"].includes(shape) ? 1 : 0 };
      Chart.helpers.drawPoint(ctx, look, scales.x.getPixelForValue(x), share ? bottom - share * height : scales.y.getPixelForValue(y));
    }
    ctx.restore();
  },
});

function limitsOf(group, measure, cells) {
  const own = cells.filter((cell) => (measure.label ? cell.label === measure.label : cell.metric === measure.metric) && group.some((one) => one.test === cell.test && one.source === cell.source));
  return LEVELS.flatMap((level) => {
    const set = own.filter((cell) => cell[level] !== null || cell[`${level}_range`]);
    const shown = (cell) => (cell[level] === null ? `range ${cell[`${level}_range`]}` : measure.show(Number((cell[level] * (measure.limitScale ?? 1)).toPrecision(3))));
    return [...Map.groupBy(set.toSorted((a, b) => b.forward - a.forward), shown)].map(([text, [cell]], at) => ({
      level,
      value: cell[level] === null ? null : cell[level] * (measure.limitScale ?? 1),
      labelled: !at,
      text: at ? `(${text} ${cell.forward ? `over IPv${cell.ip_version}` : "back"})` : `${level} ${text}`,
    }));
  });
}

function limitLine({ level, value, labelled }, measure) {
  const label = { display: labelled, content: level, position: level === "warning" ? "start" : "end", padding: { x: 3, y: 0 }, font: { size: 10, weight: "normal" }, color: colour("--muted"), backgroundColor: colour("--card") };
  return { type: "line", scaleID: "y", value: measure.height?.(value) ?? value, adjustScaleRange: false, borderColor: colour("--fill", level), borderWidth: 1, borderDash: [3, 3], drawTime: "beforeDatasetsDraw", label };
}

function axes(measure, { ticks, clipped, ...extent }, span, timeTicks) {
  const free = { show: measure.show, ticks: { maxTicksLimit: measure.minor ? 3 : 5, includeBounds: false, precision: measure.metric === "retransmits" ? 0 : undefined } };
  return {
    x: axis({ min: span.start, max: span.end, marks: timeTicks, afterFit: (scale) => (scale.paddingLeft = scale.paddingRight = 0) }),
    y: axis({ ...extent, ...(ticks ? { marks: ticks } : free), afterFit: (scale) => (scale.width = margins().left) }),
  };
}

export class Panel {
  constructor(measure) {
    this.heading = element("h2");
    this.readout = element("div", { class: "readout" });
    this.empty = element("p", { class: "muted" });
    this.canvas = element("canvas", { role: "img" });
    const plot = element("div", { class: `chart${measure.minor ? " minor" : ""}` }, this.canvas, this.empty);
    this.node = element("section", { class: "panel", "data-metric": measure.metric }, this.heading, this.readout, plot);
  }

  draw({ measure, group }, { span, ticks, cells, shades }) {
    Object.assign(this, { measure, group });
    const limits = limitsOf(group, measure, cells);
    const numbers = limits.filter(({ value }) => value !== null);
    const extent = axisOf(group, measure, numbers.map(({ value }) => value));
    const drawings = group.map((series) => drawingOf(series, measure, extent.clipped ? extent.max : Infinity));
    this.symbols = drawings.flatMap(({ symbols }) => symbols);
    this.behind = [...silences(group, span).map(([from, to]) => ({ from, to, fill: faded(colour("--edge"), 0.13) })), ...shades];

    const has = (shape) => this.symbols.some((symbol) => symbol.shape === shape);
    const distinct = (name) => [...new Set(group.map(name))].join(" and ");
    const bucket = Math.max(...group.map((one) => one.bucket_s));
    this.notes = [
      `${distinct((one) => one.test)}, ${distinct((one) => `IPv${one.ip_version}`)}${group.some(({ active }) => active) ? "" : ", no longer run"}`,
      measure.about,
      bucket && `${duration(bucket)} a point`,
      limits.map(({ text }) => text).join(", ").replaceAll(", (", " ("),
      has("triangle") && (extent.clipped ? `▲ off the scale, up to ${measure.show(extent.clipped)}` : "▲ worst result"),
      has("crossRot") && "× failed run",
    ].filter(Boolean).join(" · ");
    refill(this.heading, measure.title, " ", element("span", { class: "muted" }, this.notes));
    this.canvas.ariaLabel = `${measure.title} over time`;
    this.empty.textContent = `No results in this range. The test runs every ${duration(Math.round(group[0].every_s))}.`;
    this.empty.hidden = group.some((series) => series.points.length);

    const data = { datasets: drawings.flatMap(({ datasets }) => datasets) };
    const options = {
      animation: false,
      events: [],
      maintainAspectRatio: false,
      normalized: true,
      parsing: false,
      layout: { autoPadding: false, padding: { right: margins().right } },
      scales: axes(measure, extent, span, ticks),
      plugins: { legend: false, tooltip: false, annotation: { annotations: numbers.map((limit) => limitLine(limit, measure)) } },
    };
    if (this.chart) Object.assign(this.chart, { data, options }).update("none");
    else this.chart = new Chart(this.canvas, { type: "line", data, options, plugins: [painter(this)] });
  }

  // At the cursor's time, or with none, the last point of each series. Returns it as a sentence.
  read(time, slackMs) {
    const items = this.group.map((series) => {
      const point = time === null ? series.points.at(-1) && pointNear(series, this.chart.scales.x.max, 3000 * Math.max(series.every_s, series.bucket_s)) : pointNear(series, time, slackMs);
      const [value, detail] = reading(point, this.measure);
      return element("span", { class: `key ${strokeName(series)}` }, `${pathName(series)} `, element("strong", {}, value), " ", element("span", { class: "muted" }, detail));
    });
    refill(this.readout, items);
    return `${this.measure.title}: ${items.map((item) => item.textContent.trim()).join("; ")}.`;
  }

  destroy() {
    this.chart?.destroy();
  }
}
