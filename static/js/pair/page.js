// The pair page: keeps its parts in step with the URL and with the server.
import { byId, query } from "../dom.js";
import { getJson, poll } from "../poll.js";
import { drawControls } from "./controls.js";
import { drawFindings } from "./findings.js";
import { graphs } from "./graphs.js";
import { drawHosts } from "./hosts.js";
import { drawInterfaces } from "./interfaces.js";
import { drawList } from "./marks.js";
import { drawNeighbours } from "./neighbours.js";
import { offerNotes } from "./notes.js";
import { drawPoint } from "./point.js";
import { offerTests } from "./retest.js";
import { drawRoutes } from "./routes.js";
import { drawVerdicts, leadOf } from "./verdicts.js";
import { api, first, go, isLive, rangeQuery } from "./view.js";
import { followWhatIf } from "./whatif.js";
import "./share.js";

const SLOWEST_REFRESH_MS = 60_000;
let status = first;
let pair = null;
let asked = { url: null, time: 0, pending: false, failed: false };
let change = query().get("change");

const historyUrl = () => api("", rangeQuery());

function drawStatus() {
  drawVerdicts(status);
  drawHosts(status);
  drawFindings(status.findings, pair?.findings ?? [], leadOf(status.cells));
  return drawNeighbours(leadOf(status.cells), status.findings);
}

async function drawHistory() {
  if (!pair) return;
  const routes = Promise.all([drawRoutes(pair), drawInterfaces(pair)]);
  graphs.draw(pair);
  drawList(graphs.marks, pair.marks_cut);
  drawControls();
  drawFindings(status.findings, pair.findings, leadOf(status.cells));
  await routes;
}

async function load() {
  const mine = (asked = { url: historyUrl(), time: Date.now(), pending: true });
  const answer = await getJson(mine.url).catch((error) => error);
  if (mine !== asked) return;
  Object.assign(mine, { pending: false, failed: answer instanceof Error });
  byId("problem").textContent = mine.failed ? `The graphs could not be loaded: ${answer.message}.` : "";
  byId("graphs").classList.toggle("outdated", mine.failed);
  if (!mine.failed) {
    pair = answer;
    await drawHistory();
  }
  if (mine !== asked) return;
  byId("graphs").ariaBusy = "false";
  performance.clearMarks("drawn");
  performance.mark("drawn");
}

// A live range is read again about as often as it moves by a pixel, but never under a selection.
function keepUp(fresh) {
  status = fresh;
  drawStatus();
  followWhatIf();
  if (pair && isLive()) drawInterfaces(pair);
  const waitMs = graphs.span ? Math.min(SLOWEST_REFRESH_MS, (graphs.span.end - graphs.span.start) / 1000) : 0;
  const due = asked.failed || (isLive() && Date.now() - asked.time >= waitMs);
  if (due && !asked.pending && graphs.anchor === null) load();
}

function followUrl() {
  drawControls();
  drawPoint();
  drawStatus();
  if (historyUrl() === asked.url) drawHistory();
  else {
    byId("graphs").ariaBusy = "true";
    load();
  }
  if (change !== (change = query().get("change")) && change) byId("routes").parentNode.scrollIntoView({ block: "nearest" });
}

addEventListener("viewchange", followUrl);
document.addEventListener("themechange", drawHistory);
let width = byId("graphs").clientWidth;
new ResizeObserver(([{ target }]) => width !== (width = target.clientWidth) && pair && requestAnimationFrame(() => graphs.draw(pair))).observe(byId("graphs"));
byId("change").addEventListener("change", ({ target }) => go(target.value));
document.querySelector("main").addEventListener("click", (event) => {
  if (event.target.closest("[data-close]")) event.target.closest("dialog").close();
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(href);
});

followUrl();
const refresh = poll(() => api("/status"), keepUp);
offerNotes(() => graphs.cursor ?? (isLive() || !graphs.span ? Date.now() : (graphs.span.start + graphs.span.end) / 2), load);
offerTests(() => leadOf(status.cells), () => load().then(refresh));
