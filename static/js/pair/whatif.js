// What TCP should reach: a form filled from the path's measurements. Edits live in the URL, as if-FIELD.
import { byId, element, query, refill } from "../dom.js";
import { rate } from "../numbers.js";
import { getJson } from "../poll.js";
import { stamp } from "./format.js";
import { drawResiduals } from "./residuals.js";
import { api, family, go, isLive, link, zone } from "./view.js";

const REFRESH_MS = 60_000;
const form = byId("whatif-form");
const fields = [...form.querySelectorAll("[name]")];
const keyOf = (field) => `if-${field.name}`;
let known = null;
let asked = { url: null, time: 0 };
let question = null;

const measured = (field) => (field.name === "size" ? "10TB" : known.inputs[field.name].text);
const isEdited = (field) => query().has(keyOf(field));
const textOf = (field) => query().get(keyOf(field)) ?? measured(field);

function answerView(answer, edited) {
  const limit = (one, at) => element("tr", { class: at ? "" : "lowest" }, element("th", { scope: "row" }, one.model === "cap" ? "cap" : one.limited_by), element("td", { class: "nowrap" }, rate(one.throughput_bps)), element("td", {}, one.method));
  const head = element("tr", {}, ["Limit", "Allows", "Model"].map((name) => element("th", {}, name)));
  return [
    element("p", { class: "headline" }, element("strong", {}, answer.summary), " ", edited ? element("span", { class: "badge" }, "With your values") : null),
    element("table", { class: "list" }, element("thead", {}, head), element("tbody", {}, answer.limits.map(limit))),
    element("ul", {}, answer.advice.map((line) => element("li", {}, line))),
    answer.sysctl.length ? element("pre", {}, answer.sysctl.join("\n")) : null,
    ...answer.notes.map((note) => element("p", { class: "muted" }, note)),
  ];
}

async function drawAnswer() {
  const box = byId("whatif-answer");
  if (!fields.some(isEdited)) {
    question = null;
    return refill(box, known.answer ? answerView(known.answer, false) : element("p", {}, `There is no prediction: ${known.why_not}. Fill in what is missing.`));
  }
  const values = new URLSearchParams(fields.map((field) => [field.name, textOf(field)]));
  if (!isEdited(form.elements.loss) && known.most_loss !== null) values.set("most_loss", `${(100 * known.most_loss).toFixed(12)}%`);
  if (question === String(values)) return;
  const mine = (question = String(values));
  const answer = await getJson(`/api/v1/predict?${mine}`).catch((error) => error);
  if (mine !== question) return;
  if (answer instanceof Error) question = null;
  refill(box, answer instanceof Error ? element("p", { class: "error" }, answer.message) : answerView(answer, true));
}

function drawField(field) {
  const input = known.inputs[field.name];
  // A refresh must not take away what is being typed.
  if (field !== document.activeElement || field.value === (field.dataset.shown ?? field.value) || field.value === textOf(field)) field.value = field.dataset.shown = textOf(field);
  field.parentNode.classList.toggle("edited", isEdited(field));
  field.parentNode.classList.toggle("doubtful", !isEdited(field) && Boolean(input?.doubtful));
  field.nextElementSibling.textContent = isEdited(field) ? `yours, in place of ${measured(field) || "nothing"}` : input?.origin ?? "";
}

function draw() {
  byId("whatif-body").hidden = !known;
  if (!known) return;
  byId("whatif-path").textContent = [`${known.source} → ${known.dest}`, known.test, `IPv${known.ip_version}`, !isLive() && `at ${stamp(known.at)} ${zone()}`].filter(Boolean).join(" · ");
  byId("whatif-tests").hidden = known.tests.length < 2;
  refill(byId("whatif-tests"), known.tests.map((name) => element("a", { href: link({ tcp: name }), "aria-current": name === known.test }, name)));
  fields.forEach(drawField);
  Object.assign(byId("whatif-reset"), { hidden: !fields.some(isEdited), href: link(Object.fromEntries(fields.map((field) => [keyOf(field), null]))) });
  drawResiduals(known);
  drawAnswer();
}

async function fetchKnown(parameters) {
  const found = await getJson(api("/prediction", parameters));
  // The test in the URL may be of the other family, so it is asked for only where it exists.
  const test = query().get("tcp");
  return test !== found.test && found.tests.includes(test) ? getJson(api("/prediction", { ...parameters, test })) : found;
}

// Reads the path again if the view has changed, or if it is live and a minute has passed.
export async function followWhatIf() {
  const parameters = { ...(family() === "both" ? {} : { ip: family() }), ...(isLive() ? {} : { at: query().get("end") }) };
  const url = api("/prediction", { ...parameters, test: query().get("tcp") });
  if (url === asked.url && !(isLive() && Date.now() - asked.time >= REFRESH_MS)) return;
  const mine = (asked = { url, time: Date.now() });
  const answer = await fetchKnown(parameters).catch((error) => error);
  if (mine !== asked) return;
  known = answer instanceof Error ? null : answer;
  if (!known) asked.url = null;
  byId("whatif-problem").textContent = known ? "" : `The prediction could not be loaded: ${answer.message}.`;
  draw();
}

function takeEdits(event) {
  event.preventDefault();
  const changed = (field) => (field.value.trim() === measured(field) ? null : field.value.trim());
  const href = link(Object.fromEntries(fields.map((field) => [keyOf(field), changed(field)])));
  if (href === (location.search || "?")) drawAnswer();
  else go(href);
}

form.addEventListener("submit", takeEdits);
form.addEventListener("change", takeEdits);
addEventListener("viewchange", () => {
  draw();
  followWhatIf();
});
document.addEventListener("themechange", () => requestAnimationFrame(draw));
