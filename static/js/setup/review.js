// Every change to the mesh is shown as `meshglass plan` would show it, and is applied only as it was shown.
import { element, mark, table } from "../dom.js";
import { showError } from "../forms.js";

const MOST_LINES = 400;
const panel = document.getElementById("review");
const sentence = (text) => text[0].toUpperCase() + text.slice(1);
let latest = 0;

// Unlike callApi, this keeps the field or line that an error is about.
async function send(form, edit) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": document.querySelector("meta[name=csrf-token]").content };
  const response = await fetch(form.dataset.edits ?? "/api/v1/mesh/edits", { method: "POST", headers, body: JSON.stringify(edit), signal: AbortSignal.timeout(600000) }).catch(() => null);
  if (!response) return { error: "the server does not answer" };
  return response.json().catch(() => ({ error: `the server answered ${response.status}` }));
}

function clear(form) {
  latest++;
  panel.hidden = true;
  for (const note of form.querySelectorAll(".error")) note.remove();
  for (const input of form.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
}

function refuse(form, { error, field, line }) {
  const holder = [...form.querySelectorAll("[data-field]:not([hidden])")].find((one) => one.dataset.field === (line ? "text" : field));
  if (!holder) return showError(form, field ? `${field}: ${error}` : error);
  holder.append(element("span", { class: "error", role: "alert" }, sentence(error)));
  holder.closest("details")?.setAttribute("open", "");
  const input = holder.querySelector("input, select, textarea");
  input.ariaInvalid = "true";
  input.focus();
  if (!line) return;
  const lines = input.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((length, text) => length + text.length + 1, 0);
  input.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  input.scrollTop = (line - 5) * parseFloat(getComputedStyle(input).lineHeight);
}

function titledTable(title, [heads, ...rows]) {
  return rows.length ? element("div", { class: "scroll", tabindex: "0", role: "group", "aria-label": title }, table(heads, rows, { named: true, style: "unbroken" })) : null;
}

function difference(lines) {
  const shown = lines.length > MOST_LINES ? [...lines.slice(0, MOST_LINES), `and ${lines.length - MOST_LINES} more lines`] : lines;
  return element("pre", { class: "diff" }, shown.map((line) => element({ "+": "ins", "-": "del" }[line[0]] ?? "span", {}, line)));
}

function draw({ changes, warnings, diff, plan }, actions) {
  const parts = !changes.length ? [element("h2", {}, "Nothing to change")] : [
    element("h2", {}, "What will change"),
    element("ul", { class: "changes" }, changes.map((line) => element("li", {}, line))),
    warnings.length ? element("ul", { class: "verdicts" }, warnings.map((text) => element("li", {}, mark("warning"), sentence(text)))) : null,
    difference(diff),
    actions,
    element("h2", {}, "The mesh afterwards"),
    element("p", { class: "muted" }, `${plan.disk}.`),
    element("div", { class: "halves" }, titledTable("Tests", plan.tests), titledTable("Load on each host", plan.hosts)),
    titledTable("Grids", plan.grids),
  ];
  panel.replaceChildren(...parts.filter(Boolean));
  panel.hidden = false;
  panel.focus({ preventScroll: true });
  panel.scrollIntoView({ block: "nearest" });
}

export async function review(form, edit, then) {
  clear(form);
  const mine = latest;
  form.addEventListener("input", () => clear(form), { once: true });
  form.ariaBusy = "true";
  const preview = await send(form, { ...edit, base: Number(form.dataset.base), dry_run: true });
  form.ariaBusy = "false";
  if (mine !== latest) return;
  if (preview.error) return refuse(form, preview);
  const apply = element("button", { type: "button", class: "primary" }, "Apply");
  const actions = element("div", { class: "actions" }, apply, element("span", { class: "muted" }, "Nothing is saved until you apply it."));
  apply.addEventListener("click", async () => {
    apply.disabled = true;
    const { error } = await send(form, { ...edit, base: preview.revision });
    if (error) return showError(actions, error);
    form.dataset.saved = "";
    location.assign(then);
  });
  draw(preview, actions);
}
