// The centre replays a few paths at a time; this adds up the parts as they come.
import { byId, element, pairUrl } from "../dom.js";
import { callApi, fieldsOf, showError } from "../forms.js";
import { review } from "../setup/review.js";

const PARTS_UNASKED = 20;
const MOST_PATHS = 50;
const SIDES = ["present", "proposed"];
const form = document.getElementById("trial");
const count = (number) => number.toLocaleString("en");
const sum = (parts, read) => parts.reduce((total, part) => total + read(part), 0);
let trial = null;

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (!minutes) return `${Math.round(seconds)} s`;
  return minutes < 60 ? `${minutes}\u00a0min` : `${count(Math.floor(minutes / 60))}\u00a0h ${minutes % 60}\u00a0min`;
}

function fill(id, heads, rows) {
  const row = ([first, ...rest]) => element("tr", {}, element("th", { scope: "row" }, first), rest.map((cell) => element("td", {}, cell)));
  byId(id).replaceChildren(element("thead", {}, element("tr", {}, heads.map((head) => element("th", { scope: "col" }, head)))), element("tbody", {}, rows.map(row)));
}

function drawDays(parts) {
  const days = [];
  for (let time = Date.parse(parts[0].start); time <= Date.parse(parts[0].end); time += 86400e3) days.push(new Date(time).toISOString().slice(0, 10));
  const alarms = days.map((day) => SIDES.map((side) => sum(parts, (part) => part[side].by_day[day] ?? 0)));
  const most = Math.max(1, ...alarms.flat());
  const bar = (number, index) => {
    const shape = element("i");
    shape.style.width = `${(70 * number) / most}%`;
    return element("span", { class: `bar ${SIDES[index]}` }, number ? shape : null, count(number));
  };
  fill("days", ["Day", "Present", "Proposed"], days.map((day, index) => [element("span", { class: "nowrap" }, day), ...alarms[index].map(bar)]));
}

function drawPaths(parts) {
  const paths = parts.flatMap((part) => part.paths).sort((a, b) => b.proposed.alarms - a.proposed.alarms || b.present.alarms - a.present.alarms);
  const range = `&start=${encodeURIComponent(parts[0].start)}&end=${encodeURIComponent(parts[0].end)}`;
  const raised = (side) => (side.alarms ? `${count(side.alarms)} (${count(side.critical)} critical), ${duration(side.seconds_in_alarm)}` : "0");
  const rows = paths.slice(0, MOST_PATHS).map((path) => [
    element("a", { href: pairUrl(path.source, path.dest, form.dataset.grid) + range }, `${path.source} → ${path.dest}`),
    ...SIDES.map((side) => raised(path[side])),
  ]);
  if (paths.length > MOST_PATHS) rows.push([`and ${count(paths.length - MOST_PATHS)} more`, "", ""]);
  fill("paths", ["Path", "Present", "Proposed"], rows.length ? rows : [["No alarms on any path", "", ""]]);
}

function draw({ parts, running }) {
  byId("outcome").hidden = !parts.length;
  if (!parts.length) return;
  const [done, all, results] = [sum(parts, (part) => part.paths_replayed), parts[0].paths_in_all, sum(parts, (part) => part.results)];
  Object.assign(byId("progress"), { value: done, max: all, hidden: done === all });
  byId("coverage").textContent =
    (done < all ? `A sample: ${count(done)} of ${count(all)} paths` : all === 1 ? "One path" : `All ${count(all)} paths`) +
    (results ? `, ${count(results)} results.` : ". No results are stored for this time, so this shows nothing.") +
    (parts.some((part) => part.shortened) ? " Only the newest results of the busiest paths were replayed." : "");
  byId("stop").hidden = !running;
  byId("more").hidden = running || done === all;
  const totals = (key, show = count) => SIDES.map((side) => show(sum(parts, (part) => part[side][key])));
  fill("totals", ["", "Present", "Proposed"], [
    ["Alarms", ...totals("alarms")],
    ["Of them critical", ...totals("critical")],
    ["Time in alarm", ...totals("seconds_in_alarm", duration)],
    ["Results not judged", ...totals("unjudged")],
  ]);
  drawDays(parts);
  drawPaths(parts);
  byId("lines").textContent = parts[0].lines;
}

async function replay(mine, mostParts) {
  if (mine.asking) return;
  mine.running = mine.asking = true;
  showError(form, null);
  try {
    while (mine.running && mine === trial) {
      const last = mine.parts.at(-1);
      const part = await callApi("POST", `/api/v1/grids/${encodeURIComponent(form.dataset.grid)}/preview`, { ...mine.body, end: last?.end, offset: last?.next });
      mine.parts.push(part);
      mine.running &&= part.next !== null && mine.parts.length < mostParts;
      if (mine === trial) draw(mine);
    }
  } catch (error) {
    if (mine === trial) showError(form, error.message);
  }
  mine.running = mine.asking = false;
  if (mine === trial) draw(mine);
}

function wanted() {
  const { source, dest, days } = fieldsOf(form);
  // For some paths, the limits shown are those to try even if they were not edited.
  const isLimit = (field) => ["warning", "critical"].includes(field.name);
  const tried = (field) => field.value !== field.defaultValue || ((source || dest) && isLimit(field));
  const written = (field) => field.value.trim() || (isLimit(field) ? "none" : "");
  const settings = Object.fromEntries([...form.querySelectorAll("input:not([name=days])")].filter(tried).map((field) => [field.name, written(field)]));
  return { source, dest, days, settings };
}

byId("save")?.addEventListener("click", () => {
  const { source, dest, settings } = wanted();
  if (!Object.keys(settings).length) showError(form, "change a setting first");
  else review(form, { thresholds: { grid: form.dataset.grid, source, dest, settings } }, location.pathname);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  trial = { body: wanted(), parts: [] };
  draw(trial);
  replay(trial, PARTS_UNASKED);
});
byId("stop").addEventListener("click", () => (trial.running = false));
byId("more").addEventListener("click", () => replay(trial, Infinity));
