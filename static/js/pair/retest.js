// "Test now": books a run, shows its progress, and then its result.
import { element } from "../dom.js";
import { callApi, showError } from "../forms.js";
import { getJson } from "../poll.js";
import { forgetCharts, resultView } from "./result.js";
import { byId, first } from "./view.js";

const FOLLOW_MS = 700;
const MOST_MISSES = 20;
const EXAMPLES = { duration: "10s", bandwidth: "1Gbps", protocol: "tcp or udp", streams: "4", count: "20", interval: "200ms" };
const WORDS = { running: "Running", reporting: "Waiting for the result", done: "Done", missed: "No result came. See both hosts' last contact." };
const choices = first.series.filter((one) => one.testable);

function drawSettings() {
  const field = (key) => element("label", {}, key.replaceAll("_", " "), element("input", { name: key, placeholder: EXAMPLES[key] ?? "", maxlength: 200 }));
  byId("test-settings").replaceChildren(...first.settings[choices[byId("test-which").value].kind].map(field));
}

function showProgress(run) {
  const waiting = `Booked. It starts in ${run.starts_in_s} s, when both hosts are free.`;
  const history = run.test ? "It joins the history." : "It stays out of the history and raises no alarm.";
  byId("test-progress").hidden = false;
  byId("test-progress").value = run.progress;
  byId("test-status").textContent = run.status === "booked" ? waiting : run.status === "missed" ? WORDS.missed : `${WORDS[run.status]}. ${history}`;
}

async function follow(run) {
  for (let misses = 0; showProgress(run), !["done", "missed"].includes(run.status); ) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    run = await getJson(`/api/v1/runs/${run.id}`).catch((error) => (++misses < MOST_MISSES ? run : Promise.reject(error)));
  }
  if (run.result) byId("test-result").replaceChildren(resultView({ kind: run.kind, ...run.result }));
}

// `lead` gives the cell to test unless another is chosen; `done` is called after each run.
export function offerTests(lead, done) {
  const [form, which] = [byId("test-form"), byId("test-which")];
  if (!form) return;
  which.append(...choices.map((one, at) => element("option", { value: at }, `${one.test}: ${one.source} → ${one.dest}, IPv${one.ip_version}`)));
  which.addEventListener("change", drawSettings);
  byId("test-now").addEventListener("click", () => {
    if (!byId("test-settings").children.length) {
      which.value = Math.max(0, choices.findIndex((one) => one.test === lead()?.test && one.source === lead().source));
      drawSettings();
    }
    byId("test-dialog").showModal();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    const { test, source, dest, ip_version } = choices[which.value];
    const settings = Object.fromEntries([...new FormData(form)].map(([key, value]) => [key, value.trim()]).filter(([, value]) => value));
    form.ariaBusy = "true";
    showError(form, null);
    forgetCharts(byId("test-result"));
    for (const id of ["test-result", "test-status"]) byId(id).replaceChildren();
    byId("test-progress").hidden = true;
    try {
      await follow(await callApi("POST", "/api/v1/runs", { test, source, dest, ip_version, settings }));
      done();
    } catch (error) {
      showError(form, error.message);
    } finally {
      form.ariaBusy = "false";
    }
  });
}
