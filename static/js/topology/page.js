// The topology: keeps the map, the grid and the choice in step with the URL and with the server.
import { withQuery } from "../boards/view.js";
import { byId, element, query, refill } from "../dom.js";
import { causeName, findingMark, notLooking } from "../findings/words.js";
import { getJson, poll } from "../poll.js";
import { moment, plural } from "../time.js";
import { drawChoice } from "./choice.js";
import { steer } from "./gestures.js";
import { drawGrid, withoutGrid } from "./lit-grid.js";
import { NetworkMap } from "./map.js";
import { offerNaming } from "./naming.js";
import { choiceQuery, choiceUrl, sceneQuery, sceneUrl } from "./view.js";
import { indexed, nodeChoice, topologyUrl } from "./words.js";

const REFRESH_MS = 8000;
const MOST_OFFERED = 30;

const map = new NetworkMap(byId("map"), "Hosts, routers and the links between them", () => choiceUrl({}));
let [graph, wall, chosen, looking] = [null, null, null, null];
let [latest, mustReveal] = [0, true];
const findingId = () => Number(query().get("finding"));
const found = () => (chosen instanceof Error ? null : chosen);

function drawControls() {
  const choices = (id, options) => refill(byId(id), options.map(([text, changes, on]) => element("a", { href: topologyUrl({ ...sceneQuery(), ...changes }), ...(on && { "aria-current": "true" }) }, text)));
  const versions = [...new Set([...graph.traced_versions, graph.ip_version])].sort();
  choices("families", versions.map((ip) => [`IPv${ip}`, { ip, grid: null }, ip === graph.ip_version]));
  const apart = ["1", "true"].includes(query().get("interfaces"));
  choices("nodes", [["Routers", { interfaces: null }, !apart], ["Interfaces", { interfaces: true }, apart]]);
  byId("families").hidden = versions.length < 2;
  refill(byId("grid"), graph.grids.map(({ name, title }) => element("option", { value: name }, title)));
  Object.assign(byId("grid"), { value: graph.grid, hidden: !graph.grid });
  byId("replay").hidden = !graph.at;
  document.body.classList.toggle("replaying", Boolean(graph.at));
  byId("replay-time").textContent = graph.at ? moment(graph.at) : "";
  byId("clear").href = choiceUrl({ finding: null, at: graph.at, grid: graph.grid, ip: query().has("finding") && graph.ip_version === 6 ? 6 : query().get("ip") });
}

function drawFindings() {
  const row = (one) => element(
    "li",
    one.id === findingId() ? { "aria-current": "true" } : {},
    findingMark({ state: "open" }),
    element(
      "div",
      {},
      element("a", { class: "summary", href: topologyUrl({ finding: one.id, at: query().get("at"), interfaces: query().get("interfaces") }) }, one.summary),
      element("div", { class: "muted" }, `#${one.id} · ${causeName(one.cause)} · `, element("a", { class: "in-text", href: one.page }, "Evidence")),
    ),
  );
  const none = graph.at ? "None is on record for that time." : looking ? "None is open." : "Not known.";
  refill(byId("findings"), graph.findings.length ? graph.findings.map(row) : element("li", { class: "muted" }, none));
}

function drawMap() {
  byId("untraced").hidden = graph.links.size > 0;
  for (const id of ["map", "map-key", "zoom", "nodes", "find"]) byId(id).hidden = !graph.links.size;
  byId("untraced-why").textContent = graph.traced_versions.includes(graph.ip_version) ? `No trace has come in during the day before ${graph.at ? "that time" : "now"}.` : `No test traces routes over IPv${graph.ip_version}.`;
  byId("coverage").textContent = `${plural(graph.paths, "path")} over ${plural(graph.links.size, "link")}.${graph.untraced ? ` ${plural(graph.untraced, "tested path")} with no trace ${graph.untraced === 1 ? "is" : "are"} not drawn.` : ""}`;
  map.draw(graph, found());
}

function reveal() {
  const { link, node, route } = found() ?? {};
  const finding = graph.findings.find(({ id }) => id === findingId());
  const hosts = [...graph.nodes.values()].filter(({ host }) => finding?.hosts.includes(host)).map(({ id }) => id);
  map.reveal(node ? [node] : (link ? [link] : route ?? [...(finding?.links ?? []), ...hosts]).flatMap((id) => id.split(",")));
}

function drawCells() {
  if (wall instanceof Error) withoutGrid(`The grid cannot be shown: ${wall.message}.`);
  else if (wall) drawGrid(wall, found());
  else withoutGrid("No grid measures these paths.");
}

// A choice that no longer exists must not take the map with it, so these are fetched apart.
async function follow() {
  const [mine, scene] = [++latest, graph];
  const wanted = Object.keys(choiceQuery()).length || findingId();
  const urls = [scene.grid && withQuery("/api/v1/wall", { grid: scene.grid, at: scene.at }), wanted && withQuery("/api/v1/topology/paths", { ...sceneQuery(), ...choiceQuery() })];
  const answers = await Promise.all(urls.map((url) => (url ? getJson(url).catch((error) => error) : null)));
  if (mine !== latest) return;
  [wall, chosen] = answers;
  drawControls();
  drawFindings();
  drawMap();
  if (mustReveal && graph.links.size) reveal();
  mustReveal = false;
  drawCells();
  drawChoice(graph, chosen, findingId());
  byId("content").ariaBusy = "false";
}

let drawn = null; // the scene that `graph` is of
const sceneApi = () => withQuery("/api/v1/topology", sceneQuery());
const refresh = poll(() => [sceneApi(), "/api/v1/findings?limit=1&brief=true"], (drawing, status) => {
  [graph, drawn, looking] = [indexed(drawing), sceneApi(), !notLooking(status)];
  const problem = drawing.at ? null : notLooking(status);
  byId("not-looking").hidden = !problem;
  byId("not-looking").textContent = problem ?? "";
  follow();
}, { everyMs: REFRESH_MS, live: () => !query().has("at") });

function followAddress() {
  dispatchEvent(new Event("viewchange"));
  byId("content").ariaBusy = "true";
  latest++;
  if (drawn === sceneApi()) follow();
  else refresh();
}

function go(url, reveals) {
  if (url !== location.pathname + location.search) history.pushState(null, "", url);
  mustReveal = reveals;
  followAddress();
}

// A cell's own address is its pair page or its part of the grid, which a new tab still gets.
function cellUrl({ dataset: { source, dest }, search }) {
  const steps = new URLSearchParams(search);
  return source ? choiceUrl({ source, dest }) : sceneUrl({ from: steps.getAll("from"), to: steps.getAll("to") });
}

byId("content").addEventListener("click", (event) => {
  const anchor = event.target.closest("a");
  if (!anchor || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const url = anchor.matches(".cell") ? cellUrl(anchor) : anchor.getAttribute("href");
  if (!/^\/topology(\?|$)/.test(url)) return;
  event.preventDefault();
  // The list that held the link is about to be replaced.
  if (anchor.closest("#detail")) byId("choice-title").focus({ preventScroll: true });
  go(url, !anchor.closest("#map"));
});

function matches(text) {
  const wanted = text.trim().toLowerCase();
  const nodes = [...graph.nodes.values()].filter(({ kind }) => kind !== "silent").flatMap((node) => [...new Set([node.label, node.host, ...node.addresses])].filter(Boolean).map((name) => [name, nodeChoice(node)]));
  const links = [...graph.links.values()].filter(({ name }) => name).map(({ name, id }) => [name, { link: id }]);
  return [...nodes, ...links].filter(([name]) => wanted && name.toLowerCase().includes(wanted)).sort(([a], [b]) => a.length - b.length);
}

const search = byId("find").elements.q;
search.addEventListener("input", ({ inputType }) => {
  search.setCustomValidity("");
  if (!graph) return;
  refill(byId("known"), matches(search.value).slice(0, MOST_OFFERED).map(([name]) => element("option", { value: name })));
  if (search.value && [undefined, "insertReplacementText"].includes(inputType)) byId("find").requestSubmit();
});
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  const [first] = matches(search.value);
  if (first) return go(choiceUrl(first[1]), true);
  search.setCustomValidity("No host, hop or named link on this map matches that.");
  search.reportValidity();
});
byId("grid").addEventListener("change", ({ target }) => go(sceneUrl({ grid: target.value, ip: graph.ip_version === 6 ? 6 : query().get("ip") }), false));
addEventListener("popstate", () => go(location.pathname + location.search, true));
addEventListener("resize", () => wall && drawCells());
steer(map, byId("zoom"));
offerNaming(refresh);
