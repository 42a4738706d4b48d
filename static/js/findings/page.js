// One finding: where, why, how sure, and what to do next.
import { isoTime, withQuery } from "../boards/view.js";
import { byId, element, fact, firstData, refill } from "../dom.js";
import { incidentRow } from "../incidents/list.js";
import { getJson, poll } from "../poll.js";
import { topTable } from "../routers/tables.js";
import { lasting, moment, plural } from "../time.js";
import { NetworkMap } from "../topology/map.js";
import { indexed, tallyOf, topologyUrl, verdictMark } from "../topology/words.js";
import { mountConfirm } from "./confirm.js";
import { surroundings } from "./surroundings.js";
import { causeName, findingMark, notLooking, sureness } from "./words.js";

const LEAST_MARGIN_MS = 30 * 60000;
const REDRAW_MS = 30000;
const FIRST_PATHS = 36;
const MORE_PATHS = 500;

const { id } = firstData();
const mapUrl = (choice) => topologyUrl({ finding: id, ...choice });
const map = new NetworkMap(byId("map"), "The suspects and the links round them", mapUrl);
let [finding, graph, listed] = [null, null, FIRST_PATHS];
let asked = { changed: null, time: 0 };

// The graphs begin before the onset, so that the change can be seen.
function pairUrl([source, dest]) {
  const [start, end] = [finding.since ?? finding.opened, finding.until ?? finding.closed].map((time) => time && Date.parse(time));
  const margin = Math.max(LEAST_MARGIN_MS, ((end ?? Date.parse(finding.changed)) - start) / 2);
  const range = { start: isoTime(start - margin), end: end && end + margin < Date.now() && isoTime(end + margin) };
  return withQuery(`/pairs/${encodeURIComponent(source)}/${encodeURIComponent(dest)}`, { grid: graph?.grid, ...range });
}

function drawFacts() {
  const { state, cause, since, until, opened, closed, confidence, pairs, merged_into: into, may_be_older: older } = finding;
  const end = until ?? closed;
  const age = older ? "or earlier" : since && (end ? `lasted ${lasting(since, end)}` : `${lasting(since)} ago`);
  refill(byId("summary"), findingMark(finding), element("span", {}, finding.summary));
  refill(
    byId("facts"),
    fact("Cause", causeName(cause)),
    fact("State", into ? element("a", { href: `/findings/${into}` }, `Merged into finding ${into}`) : state === "open" ? "Open" : "Closed"),
    fact("Began", ...(since ? [moment(since), element("span", { class: "muted" }, age)] : ["Not known"])),
    end ? fact(until ? "Ended" : "Closed", moment(end)) : null,
    fact("Found", moment(opened)),
    confidence === null ? null : fact("Sure of the place", sureness(confidence)),
    fact("Affects", plural(pairs.length, "path")),
  );
}

// Suspects that differ only in the interface by which a trace entered the first router are one link on the map.
function drawPlace() {
  const { suspects, suspect_names: names, hosts } = finding;
  const drawn = (graph?.findings[0]?.links ?? []).map((link) => graph.links.get(link));
  const onMap = ({ from, to }) => drawn.find(({ steps }) => steps.some((step) => step.from === from && step.to === to));
  const places = [...Map.groupBy(suspects.map((one, index) => ({ ...one, name: names[index] })), (one) => onMap(one) ?? one.name)];
  const row = (title, ...notes) => element("li", {}, verdictMark("suspect"), element("div", {}, title, notes.filter(Boolean).map((text) => element("div", { class: "muted" }, text))));
  const ofLink = ([link, some]) => {
    const addresses = some.map(({ from, to }) => `${from ?? "a silent hop"} → ${to ?? "a silent hop"}`).join(", ");
    const title = link.label ?? link;
    const crossing = link.id && (link.paths ? `Paths over it: ${tallyOf(link)}.` : "No route takes it now.");
    return row(link.id ? element("a", { href: mapUrl({ link: link.id }) }, title) : title, crossing, addresses !== title && `In traces: ${addresses}`);
  };
  const ofHost = (host) => row(element("a", { href: `/hosts/${encodeURIComponent(host)}` }, `Host ${host}`));
  byId("place-note").textContent = places.length > 1 ? `The diagnosis cannot tell these ${places.length} links apart.` : places.length || hosts.length ? "" : "The results point to no link or host.";
  refill(byId("suspects"), places.map(ofLink), hosts.map(ofHost));
}

function drawWords() {
  for (const [name, lines] of Object.entries({ evidence: finding.evidence, against: finding.against, changed: finding.also_changed })) {
    refill(byId(name), lines.length ? lines.map((line) => element("li", {}, line)) : element("li", { class: "none muted" }, "Nothing was found."));
  }
  for (const [name, text] of Object.entries({ next: finding.next_step, cost: finding.cost })) {
    byId(name).textContent = text ?? "";
    byId(name).parentNode.hidden = !text;
  }
}

function drawTalkers() {
  const { talkers, talkers_withheld: withheld } = finding;
  byId("talkers").parentNode.hidden = !talkers && !withheld;
  if (withheld) refill(byId("talkers"), element("p", {}, element("a", { href: withQuery("/login", { next: location.pathname }) }, "Log in"), " to see the top talkers."));
  if (!talkers) return;
  const { router, start, end, top } = talkers;
  const rows = top.map(({ source, dest, ...figures }) => ({ key: `${source} → ${dest}`, ...figures }));
  const flows = element("a", { href: withQuery("/flows", { router, start, end, by: "conversations" }) }, `the flows of ${router}`);
  refill(byId("talkers"), topTable("Conversation", rows), element("p", { class: "muted" }, "From ", flows, `, ${talkers.interface ? `on ${talkers.interface}` : "on any link"}, ${moment(start)} to ${moment(end)}.`));
}

function drawPaths() {
  const { pairs } = finding;
  refill(byId("paths"), pairs.slice(0, listed).map((pair) => element("li", {}, element("a", { href: pairUrl(pair) }, pair.join(" → ")))));
  byId("path-count").textContent = pairs.length.toLocaleString("en");
  byId("more-paths").hidden = pairs.length <= listed;
}

async function drawMap() {
  if (asked.changed === finding.changed && Date.now() - asked.time < REDRAW_MS) return;
  const mine = (asked = { changed: finding.changed, time: Date.now() });
  const answers = await Promise.all(["", "/paths"].map((path) => getJson(`/api/v1/topology${path}?finding=${id}`))).catch((error) => error);
  if (mine !== asked) return;
  const failed = answers instanceof Error;
  graph = failed ? null : indexed({ ...answers[0], findings: answers[0].findings.filter((one) => one.id === id) });
  const own = graph?.findings[0];
  const part = own && surroundings(graph, own, answers[1].links);
  byId("map").hidden = byId("map-key").hidden = !part?.links.size;
  const title = graph?.grids.find(({ name }) => name === graph.grid)?.title;
  const caption = `Blue: the affected paths. ${graph?.at ? `As at ${moment(graph.at)}` : "As it is now"}${title ? `, by the grid “${title}”` : ""}.`;
  byId("map-note").textContent = failed ? `The drawing cannot be shown: ${answers.message}.` : part?.links.size ? caption : "No trace shows these paths, so there is nothing to draw.";
  if (part?.links.size) map.draw(part, { ...answers[1], route: null });
  drawPlace();
  drawPaths();
}

byId("more-paths").addEventListener("click", () => {
  listed += MORE_PATHS;
  drawPaths();
});

const refresh = poll(() => [`/api/v1/findings/${id}`, `/api/v1/incidents?state=all&finding=${id}&limit=10`], (fresh, { incidents }) => {
  finding = fresh;
  const problem = finding.state === "open" ? notLooking(finding) : null;
  Object.assign(byId("not-looking"), { hidden: !problem, textContent: problem ?? "" });
  refill(byId("incidents"), incidents.length ? incidents.map(incidentRow) : element("li", { class: "muted" }, "No incident has this finding as its cause."));
  for (const draw of [drawFacts, drawPlace, drawWords, drawTalkers, drawPaths, drawMap]) draw();
});
byId("confirm").addEventListener("confirmed", refresh);
mountConfirm(byId("confirm"), id);
