// A run's capture. The stream and the range in view are in the address, so that a link shows the same.
import { byId, element, firstData, mark } from "../dom.js";
import { getJson } from "../poll.js";
import { plural } from "../time.js";
import { draw, onDrag } from "./plot.js";
import { count, streamTable } from "./streams.js";

const WAIT_MS = 1500;
const LEAST_SPAN_S = 1e-5;
const ROUND_TRIPS_SHOWN = 6;
const api = `/api/v1/runs/${firstData().run}`;
const canvas = byId("plot").querySelector("canvas");
let capture, shown;
let latest = 0;

const chosen = () => capture.streams[byId("stream").selectedIndex];

function describe(plot, windowAbove) {
  const digits = Math.min(6, Math.max(2, 2 - Math.floor(Math.log10(plot.end_s - plot.start_s))));
  return [
    `From ${plot.start_s.toFixed(digits)} to ${plot.end_s.toFixed(digits)} s: ${plural(plot.retransmits.length, "retransmitted packet")}, each one marked.`,
    plot.thinned ? "Data and ACKs are thinned: drag across the plot to see every packet." : "Every packet is drawn.",
    windowAbove ? "The receive window is far above the plot." : "",
  ].join(" ");
}

async function load() {
  const [mine, asked] = [++latest, new URLSearchParams(location.search)];
  byId("stream").selectedIndex = Math.max(0, capture.streams.findIndex((_, at) => `${at + 1}` === asked.get("stream")));
  try {
    const plot = await getJson(`${api}/capture/plot?${asked}`);
    if (mine !== latest) return;
    shown = plot;
    byId("in-view").textContent = describe(plot, draw(canvas, plot));
    byId("next-retransmit").disabled = !chosen().retransmits;
  } catch (error) {
    if (mine !== latest) return;
    shown = null;
    Chart.getChart(canvas)?.destroy();
    byId("in-view").textContent = `The plot cannot be shown: ${error.message}.`;
  }
}

// With no range, or one that covers it, the whole stream.
function show(start, end) {
  const [asked, whole] = [new URLSearchParams({ stream: byId("stream").value }), chosen()];
  const span = Math.max(end - start, LEAST_SPAN_S);
  if (span < whole.end_s - whole.start_s) {
    const from = Math.max(whole.start_s - span / 20, Math.min(start, whole.end_s - span * 0.95));
    asked.set("start_s", from.toFixed(6));
    asked.set("end_s", (from + span).toFixed(6));
  }
  history.pushState(null, "", `?${asked}`);
  return load();
}

// By shares of the range in view.
function move(early, late) {
  if (!shown) return;
  const span = shown.end_s - shown.start_s;
  show(shown.start_s + early * span, shown.end_s + late * span);
}

async function nextRetransmit() {
  const whole = await getJson(`${api}/capture/plot?stream=${byId("stream").value}`).catch(() => null);
  if (!whole?.retransmits.length) return load();
  const [time] = whole.retransmits.find(([at]) => at > shown?.end_s) ?? whole.retransmits[0];
  const span = Math.max(0.002, (ROUND_TRIPS_SHOWN * (chosen().rtt_ms?.median ?? chosen().handshake_rtt_ms ?? 10)) / 1000);
  return show(time - span / 2, time + span / 2);
}

function offerPlot() {
  byId("stream").append(...capture.streams.map((one, at) => element("option", { value: at + 1 }, `${at + 1}: ${count(one.retransmits)} retransmitted`)));
  byId("streams").append(streamTable(capture.streams));
  byId("plotted").hidden = byId("counted").hidden = false;
  const buttons = {
    earlier: () => move(-0.5, -0.5), later: () => move(0.5, 0.5), "zoom-in": () => move(1 / 3, -1 / 3), "zoom-out": () => move(-1, 1),
    whole: () => show(), "next-retransmit": nextRetransmit,
  };
  for (const [id, act] of Object.entries(buttons)) byId(id).addEventListener("click", act);
  byId("stream").addEventListener("change", () => show());
  onDrag(canvas, byId("selection"), show);
  addEventListener("popstate", load);
  document.addEventListener("themechange", () => shown && draw(canvas, shown));
  return load();
}

async function start() {
  let run;
  while ((run = await getJson(api)).capture?.state === "awaited") {
    byId("standing").textContent = run.result ? "The test is over. Waiting for its capture…" : "Waiting for the test…";
    await new Promise((resolve) => setTimeout(resolve, WAIT_MS));
  }
  capture = await getJson(`${api}/capture`);
  const { outcome, error, retransmits } = run.result ?? {};
  const own = retransmits === undefined ? "" : ` ${run.spec.tool} itself counted ${plural(retransmits, "retransmission")}.`;
  byId("standing").textContent = `The headers of ${plural(capture.packets, "packet")}, taken at ${capture.host}, the ${capture.taken_at}.${own}`;
  const doubts = [...(outcome === "failed" ? [`The test failed: ${error}`] : []), ...capture.doubts];
  byId("doubts").append(...doubts.map((text) => element("li", {}, mark("warning"), text)));
  byId("summary").append(...capture.summary.map((text) => element("li", {}, text)));
  byId("download")?.removeAttribute("hidden");
  if (capture.streams.length) await offerPlot();
}

start().catch((error) => (byId("standing").textContent = `Nothing to show: ${error.message}.`));
