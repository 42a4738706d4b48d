// The wall: grids that fill the screen and take turns, beside the open incidents.
import { byId, element, mark, refill } from "../dom.js";
import { stoppedScheduler } from "../incidents/list.js";
import { poll } from "../poll.js";
import { sortGrids } from "./arrange.js";
import { arrangeChildren, follow } from "./board.js";
import { screensOf, tile } from "./screens.js";
import { dataUrls, first, followRelease } from "./source.js";
import { refreshTip } from "./tooltip.js";
import { readView } from "./view.js";
import { WallIncidents } from "./wall-incidents.js";

const USUAL_TURN_S = 20;
const MOST_TABS = 8;

const [container, tabs, pause] = [byId("boards"), byId("turns"), byId("pause")];
const { rotate_s: rotate, refresh_s: refreshEvery } = first.options;
const view = { ...readView(), at: "", list: false };
const incidents = new WallIncidents(byId("incidents"));
const phone = matchMedia("(max-width: 800px)"); // which scrolls, as any page does
let [boards, news, screens, turn] = [new Map(), first.news, [], 0];

// Every grid's worst state stays in sight while others have the screen.
function drawTabs(current) {
  const every = [...boards.values()].map(({ data }) => data);
  const room = Math.min(MOST_TABS, Math.floor(tabs.clientWidth / (11 * parseFloat(getComputedStyle(tabs).fontSize))));
  const listed = screens.length < 2 ? [] : every.length <= room ? every : sortGrids(every, "worst").slice(0, Math.max(0, room - 1));
  const others = sortGrids(every.filter((data) => !listed.includes(data)), "worst");
  // A number beside a mark counts that state alone, as in every tally.
  const tab = ({ grid, worst, problems }) =>
    element("button", { type: "button", value: grid.name, "aria-pressed": current.includes(grid) }, mark(worst), element("span", {}, grid.name), problems ? element("b", {}, grid.counts[worst].toLocaleString("en")) : null);
  refill(tabs, listed.map(tab), screens.length > 1 && others.length ? element("span", {}, mark(others[0].worst), ` ${others.length} more`) : null);
  pause.hidden = screens.length < 2;
}

function draw() {
  const grids = [...boards.values()].map(({ data }) => data.grid);
  byId("empty").hidden = grids.length > 0;
  container.hidden = !grids.length;
  byId("missing").hidden = !news.missing.length;
  refill(byId("missing"), `Not in the mesh: ${news.missing.join(", ")}`);
  refill(byId("name"), news.title);
  const space = { width: container.clientWidth, height: container.clientHeight };
  screens = screensOf(grids, space, phone.matches ? 0 : rotate);
  turn %= screens.length || 1;
  const current = screens[turn] ?? [];
  const cards = current.map(({ name }) => boards.get(name));
  const mode = phone.matches ? "card" : "fill";
  drawTabs(current);
  container.style.setProperty("--columns", phone.matches ? 1 : tile(current, space).columns);
  for (const board of boards.values()) if (!cards.includes(board)) board.rest();
  arrangeChildren(container, cards.map(({ node }) => node));
  for (const board of cards) board.frame(view, mode);
  for (const board of cards) board.draw(view, mode);
  incidents.draw(news);
  refreshTip();
}

function take(wall) {
  boards = follow(boards, wall);
  draw();
}

let turning;
function keepTurning() {
  clearInterval(turning);
  if (pause.ariaPressed === "true") return;
  turning = setInterval(() => screens.length > 1 && (turn++, draw()), 1000 * (rotate || USUAL_TURN_S));
}

tabs.addEventListener("click", ({ target }) => {
  const name = target.closest("button")?.value;
  if (name === undefined) return;
  turn = screens.findIndex((grids) => grids.some((grid) => grid.name === name));
  draw();
  keepTurning();
  [...tabs.children].find((tab) => tab.value === name)?.focus();
});
pause.addEventListener("click", () => {
  pause.ariaPressed = pause.ariaPressed !== "true";
  keepTurning();
});
addEventListener("resize", draw);
document.addEventListener("themechange", draw);

take(first.wall);
performance.mark("drawn");
keepTurning();
poll(dataUrls, (wall, latest) => {
  followRelease(latest);
  news = latest;
  take(wall);
  return stoppedScheduler(news);
}, { everyMs: 1000 * refreshEvery });
