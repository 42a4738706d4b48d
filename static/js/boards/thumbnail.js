// A whole grid in little, where only the pattern matters. It opens the grid's page.
import { colour } from "../colours.js";
import { STATES, element } from "../dom.js";
import { eachPath, searchFor } from "./arrange.js";
import { NAMES, UNTESTED } from "./data.js";
import { gridUrl } from "./view.js";

const SMALLEST_WITH_MARK = 8;
let palette;
document.addEventListener("themechange", () => (palette = null));

export class Thumbnail {
  constructor() {
    this.canvas = element("canvas");
    // The card's heading is the same link, and its tally says the same in words.
    this.node = element("a", { class: "thumbnail", tabindex: -1, "aria-hidden": true }, this.canvas);
  }

  draw(data, view, { width, height }) {
    this.node.href = gridUrl(data.grid.name, view);
    const look = JSON.stringify([data.grid.states, data.width, view.q, width, height]);
    if (palette && palette === this.palette && look === this.look) return;
    palette ??= NAMES.map((name) => ["--fill", "--ink"].map((part) => colour(part, `cell ${name}`)));
    Object.assign(this, { look, palette });

    // Where paths share a spot, the worst shows.
    const [tall, wide] = [data.grid.sources.length, data.width];
    const [rows, columns] = [Math.min(tall, Math.floor(height / 2)), Math.min(wide, Math.floor(width / 2))].map((count) => Math.max(1, count));
    const ranks = new Uint8Array(rows * columns).fill(UNTESTED);
    const hosts = [...data.hosts.values()];
    eachPath(data, hosts, hosts, searchFor(data, view.q), (source, dest, position) => {
      const spot = Math.floor((source.row * rows) / tall) * columns + Math.floor((dest.column * columns) / wide);
      ranks[spot] = Math.min(ranks[spot], data.ranks[position]);
    });

    const scale = devicePixelRatio;
    const cellHeight = Math.max(1, Math.floor(scale * Math.min(height / rows, 44)));
    const cellWidth = Math.max(1, Math.floor(Math.min((scale * width) / columns, 2.5 * cellHeight)));
    Object.assign(this.canvas, { width: columns * cellWidth, height: rows * cellHeight });
    Object.assign(this.canvas.style, { width: `${this.canvas.width / scale}px`, height: `${this.canvas.height / scale}px` });
    const side = Math.min(cellWidth, cellHeight);
    const gap = side > 16 ? 2 : side > 3 ? 1 : 0;
    const pen = Object.assign(this.canvas.getContext("2d"), { font: `bold ${Math.min(side * 0.8, 18 * scale)}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
    ranks.forEach((rank, spot) => {
      if (rank === UNTESTED) return;
      const [x, y] = [(spot % columns) * cellWidth, Math.floor(spot / columns) * cellHeight];
      pen.fillStyle = palette[rank][0];
      pen.fillRect(x, y, cellWidth - gap, cellHeight - gap);
      if (side < SMALLEST_WITH_MARK * scale * (NAMES[rank] === "ok" ? 2 : 1)) return;
      pen.fillStyle = palette[rank][1];
      pen.fillText(STATES[NAMES[rank]].mark, x + (cellWidth - gap) / 2, y + cellHeight / 2);
    });
  }
}
