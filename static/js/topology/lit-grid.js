// The grid beside the map. The chosen paths' cells are lit, and a cell chooses its path.
import { arrange, stepName } from "../boards/arrange.js";
import { arrangeChildren, tally } from "../boards/board.js";
import { GridData } from "../boards/data.js";
import { Matrix } from "../boards/matrix.js";
import { hideTip, refreshTip, showTip } from "../boards/tooltip.js";
import { gridUrl, isoTime } from "../boards/view.js";
import { byId, element, refill } from "../dom.js";
import { opened, sceneUrl } from "./view.js";

const LEAST_PITCH = 11;
const STEEPER_PX = 24; // column names stand steeper here than on a grid's own page
const TOUCH_PITCH = 22;
const [data, matrix, plot] = [new GridData(), new Matrix(), byId("plot")];

for (const type of ["pointermove", "focusin"]) plot.addEventListener(type, ({ target, pointerType }) => pointerType === "touch" || showTip(target.closest(".cell"), data));
for (const type of ["pointerleave", "focusout"]) plot.addEventListener(type, hideTip);

function litCells(chosen) {
  const ends = Object.entries(chosen?.pairs ?? {}).flatMap(([source, dests]) => dests.map((dest) => [data.hosts.get(source), data.hosts.get(dest)]));
  return new Set(ends.filter(([source, dest]) => source && dest).map((pair) => data.position(...pair)).filter((position) => position >= 0));
}

// In place of cells that could be out of date.
export function withoutGrid(text) {
  refill(plot, element("p", { class: "muted" }, text));
  for (const id of ["grid-tally", "grid-note"]) refill(byId(id));
}

export function drawGrid(wall, chosen) {
  data.update(wall.grids[0], wall.hosts, wall.at);
  const [view, lit] = [{ q: "", split: false, ...opened() }, litCells(chosen)];
  const pitch = matchMedia("(hover: none)").matches ? TOUCH_PITCH : LEAST_PITCH;
  const space = { width: plot.clientWidth, height: plot.clientHeight - STEEPER_PX, fills: true };
  const room = [0.85 * space.height, 0.82 * space.width].map((pixels) => Math.max(2, Math.floor(pixels / pitch)));
  let layout = arrange(data, view, room);
  // A group's colour would be that of paths that are not chosen.
  const narrowed = layout.grouped && lit.size > 1;
  if (narrowed) layout = arrange(data, view, room, (source, dest) => lit.has(data.position(source, dest)));
  if (layout.rows.length) {
    arrangeChildren(plot, [matrix.node]);
    matrix.draw(data, view, layout, space, lit);
  } else withoutGrid("No chosen path is in this part of the grid.");
  plot.classList.toggle("choosing", Boolean(chosen));
  const side = (steps) => steps.map(stepName).join(" › ") || "anywhere";
  const trail = view.from.length || view.to.length ? [element("a", { href: sceneUrl({}) }, "Whole grid"), ` › from ${side(view.from)} to ${side(view.to)}. `] : [];
  const hint = !chosen ? "Choose a cell to see its path." : `${lit.size.toLocaleString("en")} ${lit.size === 1 ? "cell is" : "cells are"} lit${narrowed ? ", and the others left out" : ""}.`;
  refill(byId("grid-tally"), tally(data.grid.counts));
  refill(byId("grid-note"), trail, `${hint} `, element("a", { href: gridUrl(data.grid.name, { at: wall.at && isoTime(1000 * wall.at) }) }, "Open the grid"));
  refreshTip();
}
