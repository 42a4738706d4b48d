// One grid's card: title, tally, cells and legend.
import { STATES, element, mark, refill } from "./dom.js";
import { MatrixCanvas } from "./matrix-canvas.js";
import { MatrixTable } from "./matrix-table.js";
import { hideTip, showTip } from "./tooltip.js";

const MOST_TABLE_CELLS = 2000;

export class Board {
  constructor(name) {
    this.header = element("header");
    this.plot = element("div", { class: "plot" });
    this.legend = element("ul", { class: "legend", "aria-label": "Legend" });
    this.method = element("p", { class: "muted" });
    this.node = element("section", { class: "card board", "data-grid": name }, this.header, this.plot, this.legend, this.method);
    for (const type of ["pointermove", "focusin"]) {
      this.plot.addEventListener(type, (event) => showTip(event, name, event.target === this.plot ? null : this.matrix.pairAt(event), this.labels));
    }
    for (const type of ["pointerleave", "focusout"]) this.plot.addEventListener(type, hideTip);
  }

  update(grid, labels) {
    Object.assign(this, { grid, labels });
    const present = Object.keys(STATES).filter((state) => grid.counts[state]);
    refill(
      this.header,
      element("h2", {}, element("a", { href: `/grids/${encodeURIComponent(grid.name)}` }, grid.title)),
      element("span", { class: "muted" }, grid.name),
      element("div", { class: "tally" }, present.map((state) => element("span", {}, mark(state), grid.counts[state].toLocaleString("en")))),
    );
    refill(this.legend, Object.entries(grid.legend).map(([state, meaning]) => element("li", {}, mark(state), `${STATES[state].word}${meaning && `: ${meaning}`}`)));
    refill(this.method, grid.method);
    this.node.classList.toggle("large", grid.dests.length > 12);
  }

  // On a wall the card has a fixed size to fill; on a page it grows to hold the cells.
  draw(layout) {
    const { grid, labels, plot } = this;
    const fills = layout === "wall";
    const onPage = Math.min(900, 40 + grid.sources.length * (layout === "single" ? 88 : 56));
    const space = { width: plot.clientWidth, height: fills ? plot.clientHeight : onPage, fills };
    const shape = JSON.stringify([grid.title, grid.sources, grid.dests, labels, space, grid.states.replace(/[^.]/g, "x")]);
    if (shape === this.shape) return this.matrix.draw(grid, space);
    this.shape = shape;
    const show = (Matrix) => {
      this.matrix = new Matrix(grid, labels);
      plot.replaceChildren(this.matrix.node);
      this.matrix.draw(grid, space);
    };
    show(grid.states.length > MOST_TABLE_CELLS ? MatrixCanvas : MatrixTable);
    // Nobody scrolls a wall, so a cell that does not fit would never be seen.
    if (fills && (plot.scrollHeight > plot.clientHeight + 1 || plot.scrollWidth > plot.clientWidth + 1)) show(MatrixCanvas);
  }
}
