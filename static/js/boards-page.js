// The overview, a grid's page and the wall.
import { Board } from "./board.js";
import { element, firstData, mark, pairUrl, refill, worstFirst } from "./dom.js";
import { incidentRow, mostUrgentFirst, stoppedScheduler } from "./incident-list.js";
import { poll } from "./poll.js";

const container = document.getElementById("boards");
const layout = container.className;
const { only, wall: first } = firstData();
let boards = new Map();

function drawProblems({ grids, labels }) {
  const section = document.getElementById("problems");
  if (!section) return;
  const total = grids.reduce((sum, { counts }) => sum + counts.critical + counts.warning + counts.failed + counts.stale, 0);
  const listed = grids.flatMap((grid) => grid.problems.map((cell) => ({ ...cell, grid }))).sort(worstFirst).slice(0, layout === "single" ? 10 : 4);
  const row = ({ state, source, dest, grid, reason }) => {
    const link = element("a", { href: pairUrl(source, dest, grid.name) }, `${labels[source]} → ${labels[dest]}`);
    return element("li", {}, mark(state), element("span", {}, link, layout === "single" ? " " : ` ${grid.title}. `, reason));
  };
  const heading = `${total.toLocaleString("en")} ${total === 1 ? "cell needs" : "cells need"} attention`;
  section.hidden = total === 0;
  refill(
    section,
    element("h2", {}, heading, total > listed.length ? element("span", { class: "muted" }, ` · the worst ${listed.length}`) : null),
    element("ul", { class: "verdicts" }, listed.map(row)),
  );
}

function drawIncidents({ incidents, total }) {
  const section = document.getElementById("incidents");
  const ours = incidents.filter(({ grids, scope }) => !only.length || scope === "monitor" || grids.some((name) => only.includes(name)));
  const listed = ours.sort(mostUrgentFirst).slice(0, layout === "wall" ? 8 : 4);
  const count = only.length ? ours.length : total;
  section.hidden = count === 0;
  refill(
    section,
    element("h2", {}, element("a", { href: "/incidents" }, `${count} open incident${count === 1 ? "" : "s"}`)),
    element("ul", { class: "incidents" }, listed.map(incidentRow)),
  );
}

function drawCells() {
  // As many columns as give each card the most room for a matrix a little wider than it is tall.
  const room = (columns) => Math.min(innerWidth / columns / 1.2, innerHeight / Math.ceil(boards.size / columns));
  const choices = Array.from({ length: boards.size }, (_, index) => index + 1);
  container.style.setProperty("--columns", choices.sort((a, b) => room(b) - room(a))[0] ?? 1);
  for (const board of boards.values()) board.draw(layout);
}

function draw(wall) {
  const names = wall.grids.map(({ name }) => name);
  if (JSON.stringify(names) !== JSON.stringify([...boards.keys()])) {
    boards = new Map(names.map((name) => [name, new Board(name)]));
    container.replaceChildren(...[...boards.values()].map(({ node }) => node));
  }
  document.getElementById("empty").hidden = names.length > 0;
  for (const grid of wall.grids) boards.get(grid.name).update(grid, wall.labels);
  drawProblems(wall);
  drawCells();
}

draw(first);
addEventListener("resize", drawCells);
const grids = new URLSearchParams(only.map((name) => ["grid", name]));
poll(() => [`/api/v1/wall?${grids}`, "/api/v1/incidents"], (wall, open) => {
  drawIncidents(open);
  draw(wall);
  return stoppedScheduler(open);
});
