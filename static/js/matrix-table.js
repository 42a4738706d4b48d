// A grid as a table of links: rows send, columns receive.
import { STATES, STATE_OF_LETTER, element, pairUrl } from "./dom.js";

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 100px ${getComputedStyle(document.body).fontFamily}`;
const widestEm = (names, labels) => Math.max(...names.map((name) => ruler.measureText(labels[name]).width)) / 100;

export class MatrixTable {
  constructor(grid, labels) {
    Object.assign(this, { grid, labels, links: [] });
    const heading = (name, scope) => element("th", { scope, title: labels[name] }, element("span", {}, labels[name]));
    const axes = element("th", { class: "axes" }, element("span", {}, "to →"), element("span", {}, "from ↓"));
    const rows = grid.sources.map((source, row) =>
      element("tr", {}, heading(source, "row"), grid.dests.map((dest, column) => this.#cell(source, dest, row * grid.dests.length + column))),
    );
    const head = element("tr", {}, axes, grid.dests.map((dest) => heading(dest, "col")));
    this.node = element("table", { class: "matrix", "aria-label": grid.title }, element("thead", {}, head), element("tbody", {}, rows));
  }

  #cell(source, dest, position) {
    if (!STATE_OF_LETTER[this.grid.states[position]]) return element("td");
    this.links[position] = element("a", { href: pairUrl(source, dest, this.grid.name), "data-source": source, "data-dest": dest });
    return element("td", {}, this.links[position]);
  }

  #fit({ width, height, fills }) {
    const { sources, dests } = this.grid;
    const gap = dests.length > 16 ? 1 : 3;
    const label = clamp(Math.min(height / (sources.length + 4) / 1.3, width / 30), 9, fills ? 30 : 15);
    const side = clamp((widestEm(sources, this.labels) + 0.6) * label, 4 * label, width / 4);
    const cellWidth = Math.floor(clamp((width - side - 2 * gap) / dests.length - gap, 12, fills ? 400 : 190));
    const wanted = (widestEm(dests, this.labels) + 0.2) * label;
    const upright = wanted > cellWidth && cellWidth < 7 * label;
    const head = Math.max(2.1 * label, upright ? Math.min(wanted, height / 5) : 0);
    const cellHeight = Math.floor(clamp((height - head - 2 * gap) / sources.length - gap, 11, Math.min(cellWidth, fills ? 400 : 84)));
    const roomy = Boolean(this.grid.values) && cellWidth >= 74 && cellHeight >= 40;
    const markSize = roomy ? clamp(Math.min(cellHeight / 3.3, cellWidth / 8.8), 10, 40) : Math.min(cellHeight, cellWidth) * 0.62;
    const sizes = { gap, label, side, head, width: cellWidth, height: cellHeight, mark: markSize };
    for (const [name, pixels] of Object.entries(sizes)) this.node.style.setProperty(`--${name}`, `${pixels}px`);
    this.node.classList.toggle("upright", upright);
    return roomy;
  }

  draw(grid, space) {
    this.grid = grid;
    const roomy = this.#fit(space);
    this.links.forEach((link, position) => {
      const state = STATE_OF_LETTER[grid.states[position]];
      const { mark, word } = STATES[state];
      const value = grid.values?.[position];
      const [source, dest] = [link.dataset.source, link.dataset.dest].map((name) => this.labels[name]);
      const look = `${state} ${value} ${roomy}`;
      if (link.look === look) return;
      link.look = look;
      link.className = `cell ${state}`;
      link.dataset.state = state;
      link.setAttribute("aria-label", `${source} to ${dest}: ${word}${value ? `, ${value}` : ""}`);
      const brief = { failed: "failed", stale: "stale", pending: "no data", maintenance: "no value" }[state] ?? word;
      if (roomy) link.replaceChildren(element("span", {}, `${mark} ${value ?? brief}`), element("small", {}, `${source} → ${dest}`));
      else link.replaceChildren(mark);
    });
  }

  pairAt(event) {
    const link = event.target.closest(".cell");
    return link && { source: link.dataset.source, dest: link.dataset.dest };
  }
}
