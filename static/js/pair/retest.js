// "Test now": books a run, shows its progress, and then its result.
import { byId, element } from "../dom.js";
import { callApi, showError } from "../forms.js";
import { getJson } from "../poll.js";
import { stamp } from "./format.js";
import { forgetCharts, resultView } from "./result.js";
import { first } from "./view.js";

const FOLLOW_MS = 700;
const MOST_MISSES = 20;
const EARLIER_CAPTURES = 5;
const EXAMPLES = { duration: "10s", bandwidth: "1Gbps", protocol: "tcp or udp", streams: "4", count: "20", interval: "200ms" };
const WORDS = { running: "Running", reporting: "Waiting for the result", done: "Done", missed: "No result came. See both hosts' last contact." };
const choices = first.series.filter((one) => one.testable);

function drawSettings() {
  const field = (key) => element("label", {}, key.replaceAll("_", " "), element("input", { name: key, placeholder: EXAMPLES[key] ?? "", maxlength: 200 }));
  byId("test-settings").replaceChildren(...first.settings[choices[byId("test-which").value].kind].filter((key) => key !== "capture").map(field));
  offerCapture();
}

async function offerCapture() {
  const [choice, box] = [choices[byId("test-which").value], byId("test-capture")];
  byId("test-capturing").hidden = choice.kind !== "throughput";
  byId("test-captures").hidden = box.disabled = true;
  if (choice.kind !== "throughput") return;
  const path = new URLSearchParams({ source: choice.source, dest: choice.dest });
  const { captures = [], why_not: reasons } = await getJson(`/api/v1/captures?${path}`).catch((error) => ({ why_not: [error.message] }));
  if (choice !== choices[byId("test-which").value]) return;
  box.disabled = reasons.length > 0;
  box.checked &&= !box.disabled;
  byId("test-capture-note").textContent = box.disabled ? `Not offered: ${reasons.join("; ")}.` : "Of a TCP test, to plot and download. The run stays out of the history.";
  const links = captures.slice(0, EARLIER_CAPTURES).flatMap((one, at) => [at ? ", " : "Captures of this path: ", element("a", { href: `/runs/${one.id}/capture` }, stamp(one.start))]);
  byId("test-captures").replaceChildren(...links);
  byId("test-captures").hidden = !links.length;
}

function showCapture({ id, capture }) {
  const plot = element("a", { href: `/runs/${id}/capture` }, "See the time-sequence plot");
  const download = element("a", { href: `/api/v1/runs/${id}/capture.pcap` }, "download the .pcap");
  const said = { kept: [plot, " or ", download, "."], awaited: [plot, ". The capture is still on its way."], none: [`No capture: ${capture.reason}.`] };
  byId("test-captured").replaceChildren(...said[capture.state]);
  byId("test-captured").hidden = false;
}

// The file follows the result.
async function followCapture(run) {
  for (let tries = 0; showCapture(run), run.capture.state === "awaited" && tries < MOST_MISSES; tries++) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    run = await getJson(`/api/v1/runs/${run.id}`).catch(() => run);
  }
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
  if (run.result && run.capture) await followCapture(run);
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
    if (byId("test-capture").checked && !byId("test-capture").disabled) settings.capture = true;
    form.ariaBusy = "true";
    showError(form, null);
    forgetCharts(byId("test-result"));
    for (const id of ["test-result", "test-status"]) byId(id).replaceChildren();
    byId("test-progress").hidden = byId("test-captured").hidden = true;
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
