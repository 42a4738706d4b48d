// The form that makes or edits a maintenance window. The server works out the preview, by a dry run.
import { element, refill } from "../dom.js";
import { callApi, showError } from "../forms.js";
import { capital, coverage, occurrenceTable } from "./words.js";

const REST_MS = 250;
const NOUNS = { sites: "Site", hosts: "Host", pairs: "Pair", grids: "Only on" };
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function fromUrl() {
  const query = new URLSearchParams(location.search);
  const given = (name) => [...new Set(query.getAll(name))].filter(Boolean);
  const [sources, dests] = ["source", "dest"].map((name) => query.getAll(name).filter(Boolean));
  const pairs = sources.slice(0, dests.length).map((source, index) => [source, dests[index]]);
  const hosts = [...given("host"), ...sources.slice(pairs.length), ...dests.slice(pairs.length)];
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
  return { sites: given("site"), hosts, pairs, grids: given("grid"), reason: query.get("reason"), duration: "2h", repeat: "once", on: [], zone };
}

export function setUpForm(form, edited) {
  const fields = form.elements;
  const first = edited ?? fromUrl();
  const chosen = Object.fromEntries(Object.keys(NOUNS).map((kind) => [kind, [...first[kind]]]));
  const preview = form.querySelector("#preview");
  let timer;
  let latest = 0;

  for (const name of ["reason", "zone", "duration", "repeat", "last_date"]) fields[name].value = first[name] ?? "";
  for (const name of ["start", "end"]) fields[name].value = first[name]?.slice(0, 16) ?? "";
  fields.whole_mesh.checked = Boolean(first.whole_mesh);
  for (const box of fields.weekday) box.checked = first.on.includes(box.value);
  if (first.repeat === "monthly") fields.monthday.value = first.on.join(", ");

  const what = () => (fields.whole_mesh.checked ? { whole_mesh: true } : structuredClone(chosen));
  function when() {
    const { start, end, duration, zone, repeat, last_date: last, monthday } = fields;
    const on = { weekly: [...fields.weekday].filter((box) => box.checked).map((box) => box.value), monthly: [monthday.value].filter(Boolean) };
    const length = end.value ? { end: end.value } : { duration: duration.value || undefined };
    return { start: start.value || "now", ...length, zone: zone.value, repeat: repeat.value, on: on[repeat.value] ?? [], last_date: repeat.value === "once" ? "" : last.value };
  }
  // An edit leaves alone the half that was not touched, with its seconds and its skipped occurrences.
  const before = edited ? [what(), when()] : [];
  function send(reason, query = "") {
    const parts = [what(), when()].filter((part, index) => !same(part, before[index]));
    return callApi(edited ? "PATCH" : "POST", `/api/v1/maintenance${edited ? `/${edited.id}` : ""}${query}`, Object.assign({ reason }, ...parts));
  }

  async function drawPreview(mine) {
    const note = (text) => [element("p", { class: "muted" }, capital(text))];
    // A half-typed date reads as empty, which would mean now.
    const unfinished = ["start", "end", "last_date"].some((name) => fields[name].validity.badInput);
    const nothing = !fields.whole_mesh.checked && !Object.values(chosen).flat().length;
    const shown = unfinished || nothing ? note(nothing ? "choose what it covers." : "finish the date and time.") : await send("preview", "?dry_run=true").then(
      (draft) => [element("p", {}, element("strong", {}, coverage(draft))), element("p", {}, capital(draft.when)), occurrenceTable(draft)],
      (error) => [element("p", { class: "error" }, capital(error.message))],
    );
    if (mine === latest) refill(preview, shown);
  }

  function update() {
    const chip = (kind, item, index) => {
      const text = `${NOUNS[kind]} ${[item].flat().join(` ${form.querySelector(".pair").dataset.arrow} `)}`;
      return element("button", { type: "button", class: "maintenance", "data-kind": kind, "data-index": index, "aria-label": `Remove: ${text}` }, `${text} ✕`);
    };
    refill(form.querySelector("#chosen"), Object.entries(chosen).flatMap(([kind, items]) => items.map((item, index) => chip(kind, item, index))));
    fields.pickers.disabled = fields.whole_mesh.checked;
    for (const part of form.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(fields.repeat.value);
    showError(form, null);
    clearTimeout(timer);
    timer = setTimeout(drawPreview, REST_MS, ++latest);
  }

  function add(kind) {
    const pickers = [...form.querySelectorAll(`[data-adds=${kind}]`)];
    const names = pickers.map((picker) => picker.value);
    if (!names.every(Boolean)) return;
    const item = kind === "pairs" ? names : names[0];
    if (!chosen[kind].some((other) => same(other, item))) chosen[kind].push(item);
    for (const picker of pickers) picker.value = "";
  }

  function suggestDays() {
    const day = new Date(fields.start.value || Date.now());
    const weekday = fields.weekday[(day.getDay() + 6) % 7];
    if (![...fields.weekday].some((box) => box.checked)) weekday.checked = true;
    fields.monthday.value ||= `${["first", "second", "third", "fourth", "last"][Math.floor((day.getDate() - 1) / 7)]} ${capital(weekday.value)}`;
  }

  // Arrow keys and typing step through a closed list, so a keyboard adds with Enter or by moving on.
  let stepping = false;
  form.addEventListener("pointerdown", () => (stepping = false));
  form.addEventListener("keydown", (event) => {
    const kind = event.target.dataset.adds;
    stepping = Boolean(kind) && !["Enter", "Tab"].includes(event.key);
    if (!kind || stepping || !event.target.value) return;
    if (event.key === "Enter") event.preventDefault();
    add(kind);
    update();
  });
  form.addEventListener("focusout", ({ target }) => {
    if (!target.dataset.adds || !target.value) return;
    add(target.dataset.adds);
    update();
  });
  form.addEventListener("input", ({ target }) => {
    if (target === fields.reason) return;
    if (target.dataset.adds && !stepping) add(target.dataset.adds);
    if (target === fields.end && target.value) fields.duration.value = "";
    if (target === fields.duration) fields.end.value = "";
    if (target === fields.repeat) suggestDays();
    update();
  });
  form.addEventListener("click", ({ target }) => {
    if (!target.dataset.kind) return;
    chosen[target.dataset.kind].splice(Number(target.dataset.index), 1);
    update();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    try {
      await send(fields.reason.value);
      location.assign("/maintenance");
    } catch (error) {
      showError(form, error.message);
    } finally {
      form.ariaBusy = "false";
    }
  });
  update();
  if (!edited && location.search) fields.reason.focus();
}
