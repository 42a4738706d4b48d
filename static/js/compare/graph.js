// One measure on both sides of the moment. Chart is a global, from static/vendor.
import { axis } from "../axes.js";
import { colour, faded } from "../colours.js";
import { element } from "../dom.js";
import { ms, percent, rate, short } from "../numbers.js";
import { zone } from "../pair/view.js";
import { timeTicks } from "../ticks.js";

export const SIDES = ["before", "after"];
export const SHOW = { "bit/s": rate, ms, "%": percent, "a run": short };
const inkOf = (side) => colour(side === "before" ? "--forward" : "--back");

const levels = (report, row) => ({
  id: "levels",
  beforeDatasetsDraw({ ctx, chartArea: { top, height }, scales: { x, y } }) {
    const across = (time) => x.getPixelForValue(Date.parse(time));
    ctx.save();
    ctx.fillStyle = faded(colour("--edge"), 0.2);
    ctx.fillRect(across(report.before.end), top, across(report.after.start) - across(report.before.end), height);
    ctx.fillStyle = colour("--text");
    ctx.fillRect(across(report.at) - 0.5, top, 1, height);
    for (const side of SIDES.filter((name) => row[name].level)) {
      const [left, right] = [report[side].start, report[side].end].map(across);
      const { value, low, high } = row[side].level;
      const [upper, middle, lower] = [high ?? value, value, low ?? value].map((one) => Math.max(top, y.getPixelForValue(one)));
      ctx.fillStyle = faded(inkOf(side), 0.16);
      ctx.fillRect(left, upper, right - left, lower - upper);
      ctx.fillStyle = inkOf(side);
      ctx.fillRect(left, middle - 1, right - left, 2);
    }
    ctx.restore();
  },
});

// Returns the node, and a function that draws into it once it is on the page.
export function graph(report, row, choose) {
  const canvas = element("canvas", { role: "img", "aria-label": `${row.title} over time, before and after. ${row.sentence}` });
  const [min, max] = [report.before.start, report.after.end].map(Date.parse);
  const draw = () => {
    const ticks = timeTicks(min, max, Math.max(3, canvas.parentNode.clientWidth / 110), zone());
    const datasets = SIDES.map((side) => ({
      data: row[side].points.map(([time, y]) => ({ x: Date.parse(time), y })),
      backgroundColor: faded(inkOf(side), 0.75),
      borderWidth: 0,
      pointRadius: row[side].points.length > 60 ? 1.5 : 3,
    }));
    const options = {
      animation: false,
      maintainAspectRatio: false,
      parsing: false,
      events: ["click"],
      onClick: ({ x }, _, chart) => choose(chart.scales.x.getValueForPixel(x)),
      plugins: { legend: false, tooltip: false },
      scales: {
        x: axis({ min, max, marks: ticks }),
        y: axis({ show: SHOW[row.unit], beginAtZero: !["delay", "rtt"].includes(row.measure), afterFit: (scale) => (scale.width = 76), ticks: { maxTicksLimit: 4 } }),
      },
    };
    return new Chart(canvas, { type: "scatter", data: { datasets }, options, plugins: [levels(report, row)] });
  };
  return [element("div", { class: "plot" }, canvas), draw];
}
