// A new experiment. Every change is planned by the server, and Start sends exactly what was planned.
import { byId, element, firstData, refill } from "../dom.js";
import { callApi, showError } from "../forms.js";
import { volume, whole } from "../numbers.js";
import { plural } from "../time.js";
import { buildForm, fillForm, offer, readForm } from "./form.js";
import { known, pathName, seconds } from "./words.js";

const URL = "/api/v1/experiments";
const PAUSE_MS = 300;
const MOST_LISTED = 24;
const first = firstData();
let [latest, timer, planned, planFile, generated] = [0, null, null, "", ""];

const byFile = () => !byId("file").hidden;
const note = (kind, sign, ...words) => element("li", {}, element("span", { class: `mark ${kind}`, "aria-hidden": "true" }, sign), element("span", {}, ...words));
const problem = (text) => refill(byId("plan"), element("p", { class: "error" }, text));

function refusalNotes(refusals, design) {
  return [...Map.groupBy(refusals, ({ reason }) => reason)].map(([reason, alike]) => {
    const variants = [...new Set(alike.map(({ variant }) => variant).filter(known))];
    const paths = design.paths.length > 1 ? [...new Set(alike.filter(({ source }) => source).map(({ source, dest }) => pathName(source, dest)))] : [];
    const what = [variants.length > 3 ? plural(variants.length, "variant") : variants.join("; "), paths.join(", ")].filter(Boolean).join(" on ");
    return note("critical", "✕", element("strong", {}, `Refused${what ? `: ${what}` : ""}. `), reason);
  });
}

function showPlan({ design, cost, refusals, warnings }) {
  const figure = (name, value) => element("div", {}, element("dt", { class: "muted" }, name), element("dd", {}, value));
  const labels = design.variants.map(({ label }) => label);
  const notes = [...refusalNotes(refusals, design), ...warnings.map((text) => note("warning", "!", text))];
  refill(
    byId("plan"),
    element("dl", { class: "figures" }, figure("Runs", whole(cost.runs)), figure("Time", seconds(cost.time_s)), figure("Data", known(cost.bytes) ? volume(cost.bytes) : "not known")),
    element("p", { class: "muted" }, cost.summary),
    notes.length ? element("ul", { class: "verdicts" }, notes) : null,
    element("p", { class: "variants" }, `${plural(labels.length, "variant")}: `, labels.slice(0, MOST_LISTED).flatMap((label) => [element("span", { class: "badge" }, label), " "]), labels.length > MOST_LISTED ? "…" : null),
  );
}

async function plan(mine) {
  const body = byFile() ? byId("text").value : readForm();
  try {
    if (byFile() && !body.trim()) throw new Error("Paste a file, or upload one.");
    const answer = await callApi("POST", `${URL}?dry_run=true`, body);
    if (mine !== latest) return;
    showPlan(answer);
    planFile = answer.file;
    planned = answer.refusals.length ? null : body;
  } catch (error) {
    if (mine !== latest) return;
    problem(error.message);
  }
  byId("start").disabled = !planned;
  byId("plan").ariaBusy = "false";
}

function withdraw() {
  clearTimeout(timer);
  [planned, planFile] = [null, ""];
  byId("start").disabled = true;
  showError(byId("outlook"), null);
  return ++latest;
}

function replan() {
  const mine = withdraw();
  byId("plan").ariaBusy = "true";
  offer();
  timer = setTimeout(() => plan(mine), PAUSE_MS);
}

function showMode(file) {
  // The form's file is offered as a start, but never over the user's own text.
  if (file && !byFile() && byId("text").value === generated) byId("text").value = generated = planFile || JSON.stringify(readForm(), null, 2);
  [byId("file").hidden, byId("form").hidden] = [!file, file];
  [byId("by-file").ariaPressed, byId("by-form").ariaPressed] = [String(file), String(!file)];
  replan();
}

async function upload({ target }) {
  const [file] = target.files;
  if (!file) return;
  if (file.size > first.largest_file_bytes) {
    withdraw();
    byId("plan").ariaBusy = "false";
    return problem(`${file.name} has ${volume(file.size)}, and an experiment's file may have ${volume(first.largest_file_bytes)}.`);
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  byId("text").value = new TextDecoder({ 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8").decode(bytes);
  replan();
}

async function start() {
  byId("start").disabled = true;
  try {
    location.assign(`/experiments/${(await callApi("POST", URL, planned)).id}`);
  } catch (error) {
    showError(byId("outlook"), error.message);
    byId("start").disabled = !planned;
  }
}

await buildForm(first.source, first.dest);
byId("planning").addEventListener("input", replan);
byId("planning").addEventListener("submit", (event) => event.preventDefault());
byId("by-form").addEventListener("click", () => showMode(false));
byId("by-file").addEventListener("click", () => showMode(true));
byId("by-file").disabled = false;
byId("upload").addEventListener("change", upload);
byId("start").addEventListener("click", start);
const asFile = Boolean(first.like) && !fillForm(first.like.document);
if (asFile) byId("text").value = first.like.file;
showMode(asFile);
