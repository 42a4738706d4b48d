// A grid with too many cells for a table.
import { STATES, STATE_OF_LETTER, element, pairUrl, resolvedColour } from "./dom.js";

const MARGIN = 96;
const LABEL_PX = 11;
const SMALLEST_WITH_MARK = 7;

export class MatrixCanvas {
  constructor(grid, labels) {
    Object.assign(this, { grid, labels });
    this.node = element("canvas", { role: "img", "aria-label": `${grid.title}: rows send, columns receive` });
    this.node.addEventListener("click", (event) => {
      const pair = this.pairAt(event);
      if (pair) location.assign(pairUrl(pair.source, pair.dest, this.grid.name));
    });
  }

  draw(grid, { width, height }) {
    this.grid = grid;
    const [rows, columns] = [grid.sources.length, grid.dests.length];
    // Never under a pixel, so that no cell can vanish.
    this.cellHeight = Math.max(1, Math.min(24, Math.floor((height - MARGIN) / rows)));
    this.cellWidth = Math.max(1, Math.min(24, 3 * this.cellHeight, Math.floor((width - MARGIN) / columns)));
    const size = { width: MARGIN + columns * this.cellWidth, height: MARGIN + rows * this.cellHeight };
    for (const [side, pixels] of Object.entries(size)) {
      this.node[side] = pixels * devicePixelRatio;
      this.node.style[side] = `${pixels}px`;
    }
    const context = this.node.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.textBaseline = "middle";
    this.#drawLabels(context);
    for (const state of Object.keys(STATES)) this.#drawCells(context, state);
  }

  #drawLabels(context) {
    context.font = `${LABEL_PX}px system-ui, sans-serif`;
    context.fillStyle = resolvedColour("--text");
    context.textAlign = "right";
    context.fillText("to →", MARGIN - 6, MARGIN - 26);
    context.fillText("from ↓", MARGIN - 6, MARGIN - 12);
    const along = (names, step, x) =>
      names.forEach((name, index) => {
        if (index % Math.ceil(LABEL_PX / step) === 0) context.fillText(this.labels[name], x, MARGIN + (index + 0.5) * step, MARGIN - 6);
      });
    along(this.grid.sources, this.cellHeight, MARGIN - 4);
    context.save();
    context.rotate(-Math.PI / 2);
    context.textAlign = "left";
    along(this.grid.dests, this.cellWidth, 4 - MARGIN);
    context.restore();
  }

  #drawCells(context, state) {
    const { cellWidth, cellHeight, grid } = this;
    const { letter, mark } = STATES[state];
    const side = Math.min(cellWidth, cellHeight);
    const gap = side > 4 ? 1 : 0;
    const corners = [];
    for (let at = grid.states.indexOf(letter); at >= 0; at = grid.states.indexOf(letter, at + 1)) {
      corners.push([MARGIN + (at % grid.dests.length) * cellWidth, MARGIN + Math.floor(at / grid.dests.length) * cellHeight]);
    }
    context.fillStyle = resolvedColour("--fill", state);
    for (const [x, y] of corners) context.fillRect(x, y, cellWidth - gap, cellHeight - gap);
    // At this size a mark on every OK cell would hide the others.
    if (side < SMALLEST_WITH_MARK || state === "ok") return;
    context.fillStyle = resolvedColour("--ink", state);
    context.font = `bold ${side}px system-ui, sans-serif`;
    context.textAlign = "center";
    for (const [x, y] of corners) context.fillText(mark, x + (cellWidth - gap) / 2, y + cellHeight / 2);
  }

  pairAt(event) {
    const { sources, dests, states } = this.grid;
    const row = Math.floor((event.offsetY - MARGIN) / this.cellHeight);
    const column = Math.floor((event.offsetX - MARGIN) / this.cellWidth);
    const tested = row in sources && column in dests && STATE_OF_LETTER[states[row * dests.length + column]];
    return tested ? { source: sources[row], dest: dests[column] } : null;
  }
}
