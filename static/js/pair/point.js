// A point of a graph, opened: its run, or the list of runs that it stands for.
import { byId, element, query } from "../dom.js";
import { getJson } from "../poll.js";
import { duration, period, stamp } from "./format.js";
import { forgetCharts, headline, resultView } from "./result.js";
import { compareUrl, first, go, link, spanLink, zone } from "./view.js";

const MOST_LISTED = 200;
const dialog = byId("point-dialog");
let shown = null;

export function pointLink(series, time, seconds) {
  const { test, source, dest, ip_version: version } = series;
  return link({ open: [time, seconds, version, ...[test, source, dest].map(encodeURIComponent)].join(",") });
}

function parse(text) {
  const [time, seconds, version, ...names] = text.split(",");
  const series = first.series.find((one) => String([one.ip_version, ...[one.test, one.source, one.dest].map(encodeURIComponent)]) === String([version, ...names]));
  if (!series || Number.isNaN(Date.parse(time)) || !/^\d{1,9}$/.test(seconds)) throw new Error("this link names no point of these graphs");
  return { series, time, start: Date.parse(time), seconds: Number(seconds) };
}

async function fetchRuns({ series: { test, source, dest, ip_version: version }, time, start, seconds }, raw) {
  const end = new Date(start + (seconds * 1000 || 1)).toISOString();
  const { results, next } = await getJson(`/api/v1/results?${new URLSearchParams({ test, source, dest, start: time, end, raw, limit: MOST_LISTED })}`);
  return { runs: results.filter((one) => one.ip_version === version), more: Boolean(next) };
}

async function contentOf(point) {
  const { series, start, seconds } = point;
  const { runs, more } = await fetchRuns(point, !seconds);
  if (runs.length === 1) return resultView(seconds ? (await fetchRuns(point, true)).runs[0] : runs[0]);
  if (!runs.length) {
    const kept = first.keep_s[["latency", "rtt"].includes(series.kind) ? "raw" : "traces"];
    const expired = series.kind !== "throughput" && Date.now() - start > kept * 1000;
    return element("p", {}, expired ? `Single runs are kept for ${duration(kept)}. These have expired, and only their summary on the graph remains.` : "There is no run at this time.");
  }
  const row = (run) => element("tr", {}, element("td", { class: "nowrap" }, element("a", { href: pointLink(series, run.time, 0) }, stamp(run.time))), element("td", {}, run.lost || run.error ? element("strong", {}, headline(run)) : headline(run)));
  const count = more ? `The first ${runs.length} runs of this point. Zoom in for the rest.` : `This point stands for ${runs.length} runs.`;
  return element("div", {}, element("p", { class: "muted" }, count), element("table", { class: "list" }, element("tbody", {}, runs.map(row))));
}

export const openedAt = () => Date.parse(query().get("open")?.split(",")[0]);

export async function drawPoint() {
  const asked = query().get("open");
  if (asked === shown) return;
  shown = asked;
  if (!asked) return dialog.close();
  const body = byId("point");
  const fill = (node) => {
    forgetCharts(body);
    body.replaceChildren(node);
  };
  fill(element("p", { class: "muted" }, "Loading…"));
  if (!dialog.open) dialog.showModal();
  try {
    const point = parse(asked);
    const { series, start, seconds } = point;
    const end = start + seconds * 1000;
    byId("point-title").replaceChildren(`${series.source} → ${series.dest} `, element("span", { class: "muted" }, `${series.test}, IPv${series.ip_version} · ${period(start, seconds && end)} ${zone()}`));
    byId("point-zoom").href = seconds ? spanLink(start, end) : spanLink(start - 900_000, start + 900_000);
    byId("point-compare").href = compareUrl(start);
    const other = first.series.find((one) => one.test === series.test && one.source === series.dest && one.dest === series.source);
    byId("point-back").hidden = !other;
    // The other direction's run is not at the same instant.
    if (other) byId("point-back").href = seconds ? pointLink(other, point.time, seconds) : pointLink(other, new Date(start - other.every_s * 500).toISOString(), Math.ceil(other.every_s));
    const content = await contentOf(point);
    if (asked === shown) fill(content);
  } catch (error) {
    if (asked === shown) fill(element("p", { class: "error" }, `Could not open it: ${error.message}.`));
  }
}

dialog.addEventListener("close", () => query().has("open") && !dialog.open && go(link({ open: null })));
