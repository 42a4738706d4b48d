// The overview, a dashboard and a grid's page.
import { STATES, byId, element, mark, refill } from "../dom.js";
import { incidentRow, mostUrgentFirst, stoppedScheduler } from "../incidents/list.js";
import { poll } from "../poll.js";
import { plural } from "../time.js";
import { hasMatch, sortGrids } from "./arrange.js";
import { arrangeChildren, follow, tally } from "./board.js";
import { NAMES } from "./data.js";
import { GridList } from "./list.js";
import { dataUrls, first, followRelease } from "./source.js";
import { Timeline } from "./timeline.js";
import { refreshTip } from "./tooltip.js";
import { pathUrl, readView, withQuery } from "./view.js";

const MOST_IN_FULL = 12;
const MOST_INCIDENTS = 4;

const [container, controls] = [byId("boards"), byId("controls")];
const layout = container.className;
const gridList = new GridList();
const timeline = new Timeline(go);
let [boards, view, shown] = [new Map(), readView(), first];

// Cards are all of a kind, so that the page stays calm.
function modeOf(grids) {
  if (layout === "single") return view.list ? "list" : "page";
  const small = grids.every(({ grid }) => Math.max(grid.sources.length, grid.dests.length) <= MOST_IN_FULL);
  return grids.length <= (small || layout === "dashboard" ? MOST_IN_FULL : 2) ? "card" : "thumbnail";
}

function drawBoards() {
  const every = [...boards.values()].map(({ data }) => data);
  const order = view.sort || (every.length > MOST_IN_FULL && layout === "overview" ? "worst" : "mesh");
  const grids = layout === "single" ? every : sortGrids(every.filter((data) => hasMatch(data, view)), order);
  const mode = modeOf(grids);
  const listed = view.list && layout !== "single";
  const cards = listed ? [] : grids.map(({ grid }) => boards.get(grid.name));
  for (const board of boards.values()) if (!cards.includes(board)) board.rest();
  arrangeChildren(container, listed && grids.length ? [gridList.node] : cards.map(({ node }) => node));
  if (listed) gridList.draw(grids, view);
  for (const board of cards) {
    board.node.classList.toggle("large", board.data.width > MOST_IN_FULL);
    board.frame(view, mode);
  }
  for (const board of cards) board.draw(view, mode);
  byId("empty").hidden = every.length > 0;
  byId("tools").hidden = !every.length;
  byId("unmatched").hidden = !every.length || grids.length > 0;
  byId("key").hidden = !cards.length || mode !== "thumbnail";
  refreshTip();
}

function drawProblems() {
  const grids = [...boards.values()].map(({ data }) => data);
  const total = grids.reduce((sum, { problems }) => sum + problems, 0);
  const cells = grids.flatMap((data) => data.grid.problems.map((cell) => ({ ...cell, data })));
  const listed = cells.sort((a, b) => NAMES.indexOf(a.state) - NAMES.indexOf(b.state)).slice(0, layout === "single" ? 10 : 3);
  const row = ({ state, source, dest, data, reason }) => {
    const link = element("a", { href: pathUrl(source, dest, data) }, `${data.hosts.get(source).shown} → ${data.hosts.get(dest).shown}`);
    return element("li", {}, mark(state), element("span", {}, link, layout === "single" ? " " : ` ${data.grid.title}. `, reason));
  };
  // Incidents say the same in fewer words.
  byId("problems").hidden = !total || view.list || (layout !== "single" && shown.news.total > 0);
  refill(
    byId("problems"),
    element("h2", {}, `${plural(total, "cell")} ${shown.wall.at ? "needed" : total === 1 ? "needs" : "need"} attention`, total > listed.length ? element("span", { class: "muted" }, ` · the worst ${listed.length}`) : null),
    element("ul", { class: "verdicts" }, listed.map(row)),
  );
  if (layout !== "single") refill(byId("totals"), tally(Object.fromEntries(NAMES.map((state) => [state, grids.reduce((sum, { grid }) => sum + grid.counts[state], 0)]))));
}

function drawIncidents() {
  const { news: { incidents, total }, wall: { at } } = shown;
  const listed = incidents.toSorted(mostUrgentFirst).slice(0, MOST_INCIDENTS);
  byId("incidents").hidden = !total;
  refill(
    byId("incidents"),
    element("h2", {}, element("a", { href: "/incidents" }, `${plural(total, "open incident")}${at ? " at that time" : ""}`), total > listed.length ? element("span", { class: "muted" }, ` · the first ${listed.length}`) : null),
    element("ul", { class: "incidents" }, listed.map((incident) => incidentRow({ ...incident, asOf: at && 1000 * at }))),
  );
}

function drawControls() {
  for (const control of controls.elements) {
    if (control.type === "button") control.ariaPressed = view[control.name];
    else if (control.value !== view[control.name]) control.value = view[control.name];
  }
  for (const link of document.querySelectorAll("nav.grids a")) link.href = withQuery(link.pathname, { at: view.at, span: view.span });
}

function draw() {
  timeline.draw(view, shown.wall.at, shown.news.now);
  drawControls();
  drawIncidents();
  drawProblems();
  drawBoards();
}

function take(wall, news) {
  shown = { wall, news };
  boards = follow(boards, wall);
  draw();
}

byId("key").append(...NAMES.map((state) => element("li", {}, mark(state), STATES[state].word)), element("li", { class: "muted" }, "Rows send, columns receive"));
take(first.wall, first.news);
const refresh = poll(() => dataUrls(view.at), (wall, news) => {
  followRelease(news);
  take(wall, news);
  return wall.at ? null : stoppedScheduler(news);
}, { live: () => !view.at });

// While the slider is dragged, one moment is fetched at a time, and then the newest that was asked for.
let fetching = false;
async function fetchMoment() {
  if (fetching) return;
  fetching = container.ariaBusy = true;
  for (let asked; asked !== view.at; await refresh()) asked = view.at;
  fetching = container.ariaBusy = false;
}

function followAddress() {
  const before = view.at;
  view = readView();
  if (view.at === before) draw();
  else fetchMoment();
}

function go(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", withQuery(location.pathname, changes, location.search));
  followAddress();
}

controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", ({ target: { name, value } }) => go({ [name]: value }, name === "q" && Boolean(view.q && value)));
controls.addEventListener("click", ({ target: { type, name } }) => type === "button" && go({ [name]: !view[name] }));
addEventListener("popstate", followAddress);
addEventListener("resize", drawBoards);
document.addEventListener("themechange", drawBoards);
