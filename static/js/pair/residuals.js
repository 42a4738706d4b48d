// The last runs, each beside what the models gave for the path as it was then.
import { axis, smallText } from "../axes.js";
import { colour } from "../colours.js";
import { byId, element, refill } from "../dom.js";
import { percent, rate } from "../numbers.js";
import { timeTicks } from "../ticks.js";
import { stamp } from "./format.js";
import { zone } from "./view.js";

const box = byId("whatif-runs");
let chart = null;

const signed = (bps) => `${bps < 0 ? "−" : "+"}${rate(Math.abs(bps))}`;

function row(run) {
  const figures = run.predicted_bps === null ? ["none", "", ""] : [rate(run.predicted_bps), signed(run.residual_bps), percent(100 * run.share)];
  const grounds = run.grounds + (run.doubts.length ? `; not known: ${run.doubts.join(", ")}` : "");
  return element("tr", {}, [stamp(run.time), rate(run.measured_bps), ...figures].map((text) => element("td", { class: "nowrap" }, text)), element("td", { class: "muted" }, grounds));
}

function plot(runs) {
  const points = (field) => runs.map((run) => ({ x: Date.parse(run.time), y: run[field] }));
  const [start, end] = [runs[0], runs.at(-1)].map((run) => Date.parse(run.time));
  const margin = Math.max(5000, (end - start) / 50);
  const ticks = timeTicks(start - margin, end + margin, box.clientWidth / 110, zone());
  const line = (label, field, variable, style) => ({ label, data: points(field), borderColor: colour(variable), backgroundColor: colour(variable), ...style });
  const data = { datasets: [line("Measured", "measured_bps", "--forward", { showLine: false, pointRadius: 3.5 }), line("Predicted", "predicted_bps", "--text", { borderWidth: 1, pointStyle: "line", pointRadius: 6, stepped: "middle" })] };
  const options = {
    animation: false,
    events: [],
    maintainAspectRatio: false,
    scales: {
      x: axis({ min: start - margin, max: end + margin, marks: ticks }),
      y: axis({ show: rate, min: 0, grace: "5%", ticks: { maxTicksLimit: 5 } }),
    },
    plugins: { tooltip: false, legend: { align: "end", labels: { ...smallText(), usePointStyle: true, boxHeight: 6 } } },
  };
  if (chart) Object.assign(chart, { data, options }).update("none");
  else chart = new Chart(box.querySelector("canvas"), { type: "line", data, options });
}

export function drawResiduals({ runs, test, failed_runs: failed, median_share: share }) {
  const said = [
    !test ? "no TCP test runs on this path" : !runs.length && "no run has been measured",
    share !== null && `the median run got ${percent(100 * share)} of its prediction`,
    failed && `${failed} that failed to run left out`,
  ];
  byId("whatif-share").textContent = said.filter(Boolean).join(" · ");
  for (const part of box.querySelectorAll(".chart, .scroll")) part.hidden = !runs.length;
  refill(box.querySelector("tbody"), runs.toReversed().map(row));
  if (runs.length) plot(runs);
}
