// One experiment, live while it runs.
import { byId, element, firstData, refill } from "../dom.js";
import { poll } from "../poll.js";
import { moment, plural } from "../time.js";
import { drawEffects } from "./effects.js";
import { drawRuns, openRun } from "./runs.js";
import { drawStrips } from "./strips.js";
import { drawHeatMap, drawPaths, drawVariants } from "./tables.js";
import { drawOrder, drawTraces } from "./traces.js";
import { pairLink, progressBar, progressWords, simulatedBadge, statusBadge, underWay, verdictMark } from "./words.js";

const { api } = firstData();
const PRINTED_WIDTH = 660;
let [report, behind] = [null, true];

const items = (sentences) => sentences.map((sentence) => element("li", {}, sentence));

function chosenPath() {
  const at = Number(new URLSearchParams(location.search).get("path")) - 1;
  return at in report.analysis.paths ? at : 0;
}

// A path's analysis, with the runs behind it.
function withRuns(path) {
  const trials = report.trials.filter(({ source, dest }) => source === path.source && dest === path.dest);
  const omitted = new Map(path.left_out.map((one) => [one.trial, one]));
  const counting = Map.groupBy(trials.filter(({ status, number }) => status === "done" && !omitted.has(number)), ({ variant }) => variant);
  return { ...path, trials, omitted, counted: path.variants.map(({ variant }) => counting.get(variant) ?? []), specs: report.design.variants.map(({ spec }) => spec) };
}

function drawStatus(summary) {
  const reason = summary.reason ? element("strong", {}, summary.reason) : null;
  refill(byId("progress"), statusBadge(summary), simulatedBadge(summary), underWay(summary) ? progressBar(summary) : null, element("span", {}, progressWords(summary)), reason);
  byId("stop")?.toggleAttribute("hidden", !underWay(summary));
  byId("delete")?.toggleAttribute("hidden", underWay(summary));
}

function drawReport() {
  const { analysis, design, created, ended, asked_by: by } = report;
  const [several, at] = [analysis.paths.length > 1, chosenPath()];
  const path = withRuns(analysis.paths[at]);
  const durations = [...new Set(path.specs.map((spec) => spec.duration_s))].join(" or ");
  // With several paths, their table gives each one's headline.
  const ownWords = (sentence) => !several || !analysis.paths.some(({ verdict }) => sentence.endsWith(`: ${verdict.headline}`));
  // What a sweep shows of the window stands with its heat map.
  const unsaid = ({ details }) => details.filter((sentence) => !(path.heat_map && path.window?.sentences.includes(sentence)));
  refill(byId("headline"), verdictMark(analysis.verdict), element("strong", {}, analysis.verdict.headline));
  refill(byId("details"), items(unsaid(analysis.verdict).filter(ownWords)));
  refill(
    byId("about"),
    several ? plural(analysis.paths.length, "path") : pairLink(path.source, path.dest),
    ` · ${plural(design.variants.length, "variant")} × ${plural(design.repeats, "repeat")} of ${durations} s · started ${moment(created)} by ${by}${ended ? `, ended ${moment(ended)}` : ""} · seed ${design.seed}`,
  );
  byId("report").hidden = false;
  byId("every-path").hidden = byId("one-path").hidden = !several;
  if (several) {
    drawPaths(analysis, at);
    refill(byId("path-name"), pairLink(path.source, path.dest));
    refill(byId("path-headline"), verdictMark(path.verdict), element("strong", {}, path.verdict.headline));
    refill(byId("path-details"), items(unsaid(path.verdict)));
  }
  for (const part of [drawHeatMap, drawStrips, drawVariants, drawEffects, drawTraces, drawOrder]) part(path);
  drawRuns(report);
}

const redraw = () => report && drawReport();
const refresh = poll(() => (behind ? api : `${api}?brief=true`), (answer) => {
  drawStatus(answer);
  if (answer.trials) {
    report = answer;
    drawReport();
  }
  behind = answer.version !== report.version;
  if (behind) setTimeout(refresh);
});

// Paper is white and narrow, and a canvas follows neither by itself.
let screenTheme = null;
function setTheme(className, width) {
  document.documentElement.className = className;
  document.dispatchEvent(new Event("themechange"));
  for (const chart of Object.values(Chart.instances)) chart.resize(width, width && chart.height);
}
addEventListener("beforeprint", () => ((screenTheme ??= document.documentElement.className), setTheme("light", PRINTED_WIDTH)));
addEventListener("afterprint", () => (setTheme(screenTheme ?? ""), (screenTheme = null)));
byId("print").addEventListener("click", () => print());

document.addEventListener("themechange", redraw);
document.addEventListener("openrun", ({ detail }) => openRun(report, detail));
addEventListener("popstate", redraw);
byId("runs").addEventListener("click", ({ target }) => target.matches("button") && openRun(report, Number(target.value)));
byId("problems-only").addEventListener("change", () => drawRuns(report));
byId("stop")?.addEventListener("answered", (event) => (event.preventDefault(), refresh()));
byId("path-table").addEventListener("click", (event) => {
  if (!event.target.matches("a") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", event.target.href);
  drawReport();
  byId("path-table").querySelector("[aria-current]").focus();
});
