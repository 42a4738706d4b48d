// Before against after. The address holds the whole choice, so that it can be shared.
import { byId, element, firstData } from "../dom.js";
import { callApi } from "../forms.js";
import { fromField, period, stamp, toField } from "../pair/format.js";
import { zone } from "../pair/view.js";
import { plural } from "../time.js";
import { SHOW, SIDES, graph } from "./graph.js";

const VERDICTS = {
  worse: ["critical", "Worse"],
  better: ["ok", "Better"],
  changed: ["maintenance", "Changed"],
  unclear: ["warning", "Unclear"],
  usual: ["pending", "As on other days"],
  same: ["pending", "No real difference"],
  "too-few": ["stale", "Too few results"],
  "no-data": ["stale", "No data"],
};
const LENGTHS = ["before", "after", "gap"];
const DAY_MS = 86400000;

const { source, dest, moments } = firstData();
const pair = `pairs/${encodeURIComponent(source)}/${encodeURIComponent(dest)}`;
const form = byId("choice");
const iso = (time) => new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
let charts = [];
let shown = null;
let latest = 0;

function sideOf(row, name) {
  const { level, results } = row[name];
  const show = SHOW[row.unit];
  const interval = level && level.low !== null ? `${show(level.low)} to ${show(level.high)} (${Math.floor(level.confidence * 100)}%), ` : "";
  return element("div", { class: name },
    element("dt", {}, name === "before" ? "Before" : "After"),
    element("dd", {}, show ? element("strong", {}, level ? show(level.value) : "not measured") : null, element("span", { class: "muted" }, `${interval}${plural(results, show ? "result" : "trace")}`)));
}

function card(report, row, drawings) {
  const [state, word] = VERDICTS[row.verdict];
  const [plot, draw] = SIDES.some((side) => row[side].points.length) ? graph(report, row, choose) : [null];
  if (draw) drawings.push(draw);
  const ends = [row.source, row.dest].every((host) => host === source || host === dest) ? "" : `${row.source} → ${row.dest}, `;
  const about = `${ends}${row.test}, IPv${row.ip_version}${row.detail === "results" ? "" : `, from rollups of whole ${row.detail}`}`;
  return element("article", { class: "card", "data-measure": row.measure },
    element("header", {}, element("h3", {}, row.title, " ", element("span", { class: "muted" }, about)), element("span", { class: `verdict ${state}` }, word)),
    element("p", {}, row.sentence),
    row.cautions.length ? element("p", { class: "muted" }, row.cautions.join(" ")) : null,
    element("dl", {}, SIDES.map((side) => sideOf(row, side))),
    plot);
}

function draw(report) {
  shown = report;
  for (const chart of charts) chart.destroy();
  const drawings = [];
  const order = (row) => Math.min(4, Object.keys(VERDICTS).indexOf(row.verdict));
  const ways = Map.groupBy(report?.rows.toSorted((a, b) => b.forward - a.forward || order(a) - order(b)) ?? [], (row) => (row.forward ? `${source} → ${dest}` : `${dest} → ${source}`));
  byId("rows").replaceChildren(...[...ways].map(([way, rows]) => element("section", {}, element("h2", {}, way), rows.map((row) => card(report, row, drawings)))));
  charts = drawings.map((one) => one());
  for (const id of ["summary", "hints", "csv", "json"]) byId(id).hidden = !report;
  if (!report) return;
  byId("headline").textContent = report.headline;
  byId("spans").textContent = `Before: ${period(report.before.start, report.before.end)}. After: ${period(report.after.start, report.after.end)}. Times are in ${zone()}.`;
  byId("history").href = `/${pair}?${new URLSearchParams({ start: report.before.start, end: report.after.end })}`;
}

function usualMoment() {
  const settled = moments.map(({ time }) => Date.parse(time)).filter((time) => time < Date.now() - 600000);
  return iso(settled.length ? Math.max(...settled) : Date.now() - DAY_MS);
}

async function load() {
  const mine = ++latest;
  const asked = new URLSearchParams(location.search);
  const query = new URLSearchParams({ at: asked.get("at") || usualMoment(), join: true });
  for (const name of [...LENGTHS, "span"]) if (asked.get(name)) query.set(name, asked.get(name));
  for (const name of LENGTHS) form.elements[name].value = query.get(name) ?? (name === "gap" ? "" : query.get("span") ?? "");
  const at = fromField(query.get("at").replace(" ", "T"), "UTC");
  form.elements.at.value = at ? toField(at) : "";
  byId("moments").value = at && moments.some(({ time }) => iso(time) === iso(at)) ? iso(at) : "";
  byId("json").href = `/api/v1/${pair}/comparison?${query}`;
  byId("csv").href = `${byId("json").href}&format=csv`;
  byId("rows").ariaBusy = "true";
  const [report, problem] = await callApi("GET", byId("json").href).then((answer) => [answer, ""], ({ message }) => [null, message]);
  if (mine !== latest) return;
  byId("rows").ariaBusy = "false";
  byId("problem").textContent = problem && `Cannot compare: ${problem.replace(/\.$/, "")}.`;
  byId("problem").hidden = !problem;
  draw(report);
}

function choose(time) {
  const query = new URLSearchParams(location.search);
  query.delete("span");
  query.set("at", iso(time));
  for (const name of LENGTHS) {
    const length = form.elements[name].value.trim();
    if (length) query.set(name, length);
    else query.delete(name);
  }
  history.pushState(null, "", `?${query}`);
  load();
}

const option = ({ time, text }) => element("option", { value: iso(time) }, `${stamp(time).slice(0, 16)} ${text}`);
byId("moments").append(
  element("option", { value: "" }, moments.length ? "Choose a note, incident or change" : "This path has none"),
  ...[...Map.groupBy(moments, ({ group }) => group)].map(([label, own]) => element("optgroup", { label }, own.map(option))),
);
byId("moments").disabled = !moments.length;
byId("moments").addEventListener("change", ({ target }) => target.value && choose(target.value));
byId("zone").textContent = zone();
form.addEventListener("submit", (event) => {
  event.preventDefault();
  choose(fromField(form.elements.at.value));
});
addEventListener("popstate", load);
document.addEventListener("themechange", () => draw(shown));
load();
