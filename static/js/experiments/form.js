// The form of a new experiment, to and from the document that the API takes.
import { byId, element, firstData, refill } from "../dom.js";
import { PRESETS, offersFor } from "./offers.js";
import { FACTOR_NAMES, factorName } from "./words.js";

const { hosts } = firstData();
const FACTORS = Object.keys(FACTOR_NAMES).filter((key) => key !== "variant");
const SHARED = { congestion: "cubic", window: "4MiB", streams: "4", mss: "1440", pacing: "500Mbps", dscp: "scavenger", protocol: "udp", omit: "2s", tool: "iperf3" };
const SHARED_NAMES = { omit: "Start left out", tool: "Tool" };
let offers = {};
let presetName = "";

const rows = (id) => [...byId(id).children];
const settings = () => [...document.querySelectorAll("[data-setting]")];
const levelsIn = (input) => input.value.split(",").map((level) => level.trim()).filter(Boolean);
const changed = () => byId("planning").dispatchEvent(new Event("input"));
const chosenPaths = () => rows("paths").map((row) => [...row.querySelectorAll("select")].map(({ value }) => value));

function button(text, act, attributes = {}) {
  const node = element("button", { type: "button", ...attributes }, text);
  node.addEventListener("click", async () => (await act(), changed()));
  return node;
}

function select(label, options, value) {
  const node = element("select", { "aria-label": label }, options.map(([name, text]) => element("option", { value: name }, text)));
  if (options.some(([name]) => name === value)) node.value = value;
  return node;
}

function addRow(list, what, ...children) {
  const remove = button("Remove", () => (row.remove(), byId(`add-${what}`).focus()), { "aria-label": `Remove this ${what === "path" ? "path" : "setting"}` });
  const row = element("div", { class: what }, element("div", { class: "actions" }, children, remove));
  return byId(list).appendChild(row);
}

function addPath(source, dest) {
  const options = hosts.map(({ name, label }) => [name, label === name ? name : `${label} (${name})`]);
  const from = select("From", options, source ?? options.find(([name]) => name !== dest)[0]);
  return addRow("paths", "path", from, "→", select("To", options, dest ?? options.find(([name]) => name !== from.value)[0]));
}

function addFactor(key, levels) {
  const which = select("Setting to vary", FACTORS.map((name) => [name, factorName(name)]), key);
  const input = element("input", { "aria-label": "Levels, with commas between them", placeholder: "Levels, with commas between them", value: levels.join(", ") });
  const chips = element("div", { class: "chips" });
  which.addEventListener("input", () => (input.value = ""));
  chips.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const [now, level] = [levelsIn(input), target.textContent];
    input.value = (now.includes(level) ? now.filter((one) => one !== level) : [...now, level]).join(", ");
    changed();
  });
  const row = addRow("factors", "factor", which, input);
  row.append(chips);
  return row;
}

// Brings what is offered into line with what is chosen.
export async function offer() {
  offers = await offersFor([...new Set(chosenPaths().flat())]);
  const varied = rows("factors").map((row) => row.querySelector("select").value);
  rows("factors").forEach((row, at) => {
    const { levels, note } = offers[varied[at]];
    const [chips, chosen] = [row.querySelector(".chips"), levelsIn(row.querySelector("input"))];
    const key = JSON.stringify([levels, note]);
    if (chips.dataset.key !== key) refill(chips, levels.map((level) => element("button", { type: "button" }, level)), note ? element("small", { class: "muted" }, note) : null);
    chips.dataset.key = key;
    for (const chip of chips.querySelectorAll("button")) chip.ariaPressed = String(chosen.includes(chip.textContent));
    for (const option of row.querySelectorAll("option")) option.disabled = option.value !== varied[at] && varied.includes(option.value);
  });
  for (const input of settings()) input.disabled = varied.includes(input.dataset.setting);
  byId("add-factor").disabled = varied.length >= FACTORS.length;
  byId("name").placeholder = nameOf(readVary());
}

const readVary = () => Object.fromEntries(rows("factors").map((row) => [row.querySelector("select").value, levelsIn(row.querySelector("input"))]));

function nameOf(vary) {
  if (presetName && JSON.stringify(PRESETS[presetName](offers).vary) === JSON.stringify(vary)) return presetName;
  return Object.keys(vary).map(factorName).join(" × ");
}

export function readForm() {
  const vary = readVary();
  const given = settings().filter(({ dataset, value }) => value.trim() && !(dataset.setting in vary));
  return {
    name: byId("name").value.trim() || nameOf(vary),
    paths: chosenPaths(),
    settings: Object.fromEntries(given.map(({ dataset, value }) => [dataset.setting, value.trim()])),
    vary,
    ...(byId("repeats").value.trim() && { repeats: byId("repeats").value.trim() }),
  };
}

// False if the form has no way to say all of it.
export function fillForm({ name = "", paths, settings: given = {}, vary, repeats, ...rest }) {
  const inputs = new Map(settings().map((input) => [input.dataset.setting, input]));
  const named = paths.flat().every((one) => hosts.some((host) => host.name === one));
  if (!vary || !named || Object.keys(rest).length || Object.keys(given).some((key) => !inputs.has(key)) || Object.keys(vary).some((key) => !FACTORS.includes(key))) return false;
  for (const id of ["paths", "factors"]) byId(id).replaceChildren();
  for (const [source, dest] of paths) addPath(source, dest);
  for (const [key, levels] of Object.entries(vary)) addFactor(key, levels);
  for (const [key, input] of inputs) input.value = given[key] ?? "";
  byId("fixed").open = Object.keys(given).some((key) => key in SHARED);
  byId("name").value = name;
  byId("repeats").value = repeats ?? byId("repeats").defaultValue;
  return true;
}

async function usePreset(name) {
  await offer();
  const { vary, repeats, bandwidth } = PRESETS[(presetName = name)](offers);
  const cap = document.querySelector("[data-setting=bandwidth]");
  byId("factors").replaceChildren();
  for (const [key, levels] of Object.entries(vary)) addFactor(key, levels);
  byId("repeats").value = repeats ?? byId("repeats").defaultValue;
  // A cap that the user typed stays. One that a preset needed goes with that preset.
  if (cap.value === cap.dataset.preset) cap.value = "";
  cap.dataset.preset = cap.value ? "" : (cap.value = bandwidth ?? "");
}

export async function buildForm(source, dest) {
  const field = ([key, example]) => element("label", {}, SHARED_NAMES[key] ?? factorName(key), element("input", { "data-setting": key, placeholder: `such as ${example}` }));
  byId("fixed-fields").append(...Object.entries(SHARED).map(field));
  byId("presets").append(element("span", { class: "muted" }, "Presets"), ...Object.keys(PRESETS).map((name) => button(name, () => usePreset(name))));
  byId("add-path").addEventListener("click", () => {
    const [from, to] = chosenPaths().at(-1) ?? [];
    addPath(to, from).querySelector("select").focus();
    changed();
  });
  byId("add-factor").addEventListener("click", () => {
    const varied = readVary();
    addFactor(FACTORS.find((key) => !(key in varied)), []).querySelector("select").focus();
    changed();
  });
  addPath(source, dest);
  await usePreset(Object.keys(PRESETS)[0]);
}
