// The server leads the test over /visit; this follows it.

import * as ndt7 from "./ndt7.js";
import { DIRECTIONS, clear, find, millis, showProblem, showProgress, showReport, showSaved } from "./show.js";

const SILENCE_MS = 30000;
const start = find("#start");
const progress = find("#progress");
let stop = null;

function setStatus(text) {
  if (find("#status").textContent !== text) find("#status").textContent = text;
}

function run() {
  const control = new WebSocket(ndt7.socketUrl("/visit"));
  let transfer, watchdog, length, delayField;
  let delays = [];

  function end(status) {
    control.onclose = control.onmessage = stop = null;
    clearTimeout(watchdog);
    control.close();
    dropTransfer();
    progress.hidden = true;
    start.textContent = "Test again";
    setStatus(status);
    clear(); // figures of half a test must not pass for a result
  }

  function dropTransfer() {
    if (!transfer) return;
    transfer.onmessage = null;
    transfer.close();
  }

  function fail(reason) {
    end("");
    showProblem(reason);
  }

  const lost = () => fail("The connection to the test server was lost, so there is no result. Try again.");

  function follow(message) {
    const { step } = message;
    if (step === "waiting") return setStatus(`Waiting for ${message.what} to finish. Yours will start by itself.`);
    if (step === "refused") return fail(message.reason);
    if (step === "done") {
      end(DIRECTIONS.every((direction) => message.report[direction].throughput_bps != null) ? "Finished." : "The test was cut short.");
      return showReport(message.report, message.saved);
    }
    delays = [];
    if (step === "rest") {
      [length, delayField] = [message.seconds, find("#rest")];
      Object.assign(progress, { max: 2 * length + 1, value: 0.5, hidden: false });
      return setStatus("Measuring delay at rest…");
    }
    const points = [];
    delayField = find(`#${step} .delay`);
    setStatus(`Measuring the ${step}…`);
    dropTransfer();
    transfer = ndt7[step](message.key, (point) => {
      points.push(point);
      showProgress(step, points, length);
      progress.value = 1 + DIRECTIONS.indexOf(step) * length + point.seconds;
    });
  }

  control.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    clearTimeout(watchdog);
    watchdog = setTimeout(lost, SILENCE_MS);
    if (message.step) return follow(message);
    delays.push(message.delay_ms);
    delayField.textContent = millis(delays.sort((a, b) => a - b)[delays.length >> 1]);
  };
  control.onclose = lost;
  watchdog = setTimeout(lost, SILENCE_MS);
  stop = () => end("Stopped.");
  history.replaceState(null, "", "/");
  start.textContent = "Stop";
  setStatus("Connecting…");
  clear();
}

start.onclick = () => (stop ?? run)();

find("#copy").onclick = async () => {
  getSelection().selectAllChildren(find("#link"));
  // Browsers offer the clipboard only to pages served over HTTPS.
  const copied = await (navigator.clipboard?.writeText(find("#link").href).then(() => true, () => false) ?? document.execCommand("copy"));
  find("#copy").textContent = copied ? "Copied" : "Selected: copy it now";
};

if (location.pathname.startsWith("/report/")) {
  start.textContent = "Test this device";
  fetch(`${location.pathname}.json`).then((response) => response.json()).then(showSaved)
    .catch(() => showProblem("The report could not be loaded. Reload the page to try again."));
}
