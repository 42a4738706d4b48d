// The table of every run, and one run in full.
import { byId, element, refill } from "../dom.js";
import { rate, shortMs, whole } from "../numbers.js";
import { forgetCharts, resultView } from "../pair/result.js";
import { getJson } from "../poll.js";
import { clockTime, moment } from "../time.js";
import { effectsView } from "./effects.js";
import { keyOf } from "./looks.js";
import { NONE, namedTable, or, pathName, roundTrip } from "./words.js";

const CAUSES = { failed: "✕ Failed", missed: "✕ Missed", "no-effect": "✕ Not run as asked" };
const STATUSES = { waiting: "Waiting", booked: "Booked", done: "✓ Counts", stopped: "Not run" };
let opened = 0;

const unchecked = ({ status, result }) => (status === "done" ? result?.effects ?? [{ setting: "any setting" }] : []).filter(({ took }) => took !== true && took !== false).map(({ setting }) => setting);
const omissions = ({ paths }) => new Map(paths.flatMap((path) => path.left_out.map((one) => [one.trial, one])));

function doubtsOf(trial) {
  const [settings, earlier] = [unchecked(trial), trial.earlier ?? []];
  return [settings.length && `Not checked: ${settings.join(", ")}.`, earlier.length && `Tried again after: ${earlier.join("; ")}.`, trial.result?.warning].filter(Boolean).join(" ");
}

function outcome(trial, omitted) {
  if (omitted) return element("div", { class: "prose" }, element("span", { class: "error" }, CAUSES[omitted.cause]), `: ${omitted.reason}`);
  return element("div", { class: "prose" }, STATUSES[trial.status] ?? trial.status, element("span", { class: "muted" }, ` ${doubtsOf(trial)}`));
}

export function drawRuns({ trials, design, analysis }) {
  const [omitted, several] = [omissions(analysis), design.paths.length > 1];
  const listed = trials.filter((trial) => !byId("problems-only").checked || omitted.has(trial.number) || doubtsOf(trial));
  const row = (trial) => {
    const { number, round, start, result, variant } = trial;
    return [
      result ? element("button", { type: "button", value: number, "aria-label": `Run ${number} in full` }, String(number)) : String(number),
      String(round), start ? element("span", { title: start }, clockTime(start).slice(0, 8)) : NONE,
      ...(several ? [pathName(trial.source, trial.dest)] : []),
      keyOf(variant, design.variants[variant].label),
      or(result?.throughput_bps, rate), or(result?.retransmits, whole),
      result?.at_rest || result?.under_load ? `${or(roundTrip(result.at_rest), shortMs)} → ${or(roundTrip(result.under_load), shortMs)}` : NONE,
      outcome(trial, omitted.get(number)),
    ];
  };
  const heads = ["Run", "Round", "Start, UTC", several && "Path", "Variant", "Throughput", "Retransmits", "At rest → under load", "Outcome"].filter(Boolean);
  const focused = byId("runs").contains(document.activeElement) && document.activeElement.value;
  refill(byId("runs"), listed.length ? namedTable(heads, listed.map(row)) : element("p", { class: "muted" }, "No run has a problem."));
  if (focused) byId("runs").querySelector(`[value="${focused}"]`)?.focus({ preventScroll: true });
}

function checksView(result) {
  const row = ([name, pings]) => [name, or(roundTrip(pings), shortMs), or(pings?.delay_ms?.max, shortMs), pings ? `${whole(pings.lost)} of ${whole(pings.sent)}` : "not measured"];
  const pings = namedTable(["Pings", "Round trip", "Longest", "Lost"], [["At rest", result.at_rest], ["Under load", result.under_load]].map(row));
  return element("div", { class: "checks" }, element("div", {}, effectsView(result)), element("div", {}, pings));
}

export async function openRun({ trials, design }, number) {
  const trial = trials.find((one) => one.number === number);
  const [body, mine] = [byId("run-body"), ++opened];
  byId("run-title").textContent = [`Run ${number}`, design.variants[trial.variant].label, pathName(trial.source, trial.dest), trial.start && moment(trial.start)].filter(Boolean).join(" · ");
  forgetCharts(body);
  body.replaceChildren(element("p", { class: "muted" }, trial.result ? "Fetching the raw output…" : trial.problem ?? "It has no result."));
  byId("run").showModal();
  if (!trial.result) return;
  // The report leaves raw output out, and the calendar forgets a run sooner than the experiment does.
  const kept = trial.run && !trial.result.output ? await getJson(`/api/v1/runs/${trial.run}`).catch((error) => ({ error })) : null;
  if (mine !== opened) return;
  const trouble = kept?.error ? element("p", { class: "muted" }, `The raw output could not be fetched: ${kept.error.message}.`) : null;
  const view = resultView({ ...trial.result, ...kept?.result });
  if (trial.status === "done") view.querySelector("dl").after(checksView(trial.result));
  body.replaceChildren(...[view, trouble].filter(Boolean));
}
