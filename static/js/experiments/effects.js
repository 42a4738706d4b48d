// Whether each setting took effect: over a variant's runs, and in one run.
import { byId, element, refill } from "../dom.js";
import { buffer } from "../numbers.js";
import { keyOf } from "./looks.js";
import { NONE, factorName, namedTable } from "./words.js";

const distinct = (values) => [...new Set(values.filter(Boolean))];
const wrong = (text) => element("div", { class: "error" }, `✕ ${text}`);
const unsure = (text) => element("div", { class: "muted" }, `? ${text}`);

// A run that says nothing of a setting has not been checked.
function tally(setting, runs, spec) {
  const effects = runs.map(({ result }) => result.effects?.find((one) => one.setting === setting));
  const [told] = distinct(effects.map((one) => one?.wanted));
  const wanted = told && setting === "window" ? buffer(spec.window_bytes) : told;
  if (!runs.length) return unsure("no run measured");
  if (!wanted) return runs.some(({ result }) => result.effects) ? "not set" : unsure("not checked");
  const [took, failed] = [true, false].map((outcome) => effects.filter((one) => one?.took === outcome));
  const [seen] = distinct(failed.map((one) => one.seen));
  const rest = runs.length - took.length - failed.length;
  return [
    took.length ? element("div", {}, `✓ ${wanted}`, element("span", { class: "muted" }, ` in ${took.length} of ${runs.length}`)) : null,
    failed.length ? wrong(`not ${wanted} in ${failed.length} of ${runs.length}${seen ? `: ${seen}` : ""}`) : null,
    rest ? unsure(`${wanted} not checked in ${rest} of ${runs.length}`) : null,
  ];
}

export function drawEffects({ trials, variants, specs }) {
  const measured = trials.filter(({ status, result }) => status === "done" && result);
  const settings = distinct(measured.flatMap(({ result }) => result.effects ?? []).map(({ setting }) => setting));
  const row = ({ variant, label }) => [keyOf(variant, label), ...settings.map((setting) => tally(setting, measured.filter((trial) => trial.variant === variant), specs[variant]))];
  const nothing = element("p", { class: "muted" }, measured.length ? "Not known: no run reported a check of its settings." : "No run has been measured so far.");
  refill(byId("effects"), settings.length ? namedTable(["Variant", ...settings.map(factorName)], variants.map(row)) : nothing);
}

export function effectsView({ effects }) {
  const outcome = (took) => (took ? "✓ Yes" : took === false ? wrong("No") : unsure("Not checked"));
  if (!effects?.length) return element("p", { class: "muted" }, "This run reported no check of its settings.");
  return namedTable(["Setting", "Asked for", "Seen", "Took effect"], effects.map(({ setting, wanted, seen, took }) => [factorName(setting), wanted, seen ?? NONE, outcome(took)]));
}
