// One grid's card: title, tally, cells and legend.
import { STATES, element, mark, refill } from "../dom.js";
import { arrange, stepName } from "./arrange.js";
import { FRESH_MS, GridData, NAMES } from "./data.js";
import { PathList } from "./list.js";
import { Matrix } from "./matrix.js";
import { Thumbnail } from "./thumbnail.js";
import { hideTip, showTip } from "./tooltip.js";
import { gridUrl } from "./view.js";

const LONG_TITLE = 32; // on a wall it wraps, since such titles often differ only near the end
const MOST_LINES = 48;
const LEAST_PITCH = 13;
const TOUCH_PITCH = 28;
const PHONE_WIDTH = 600;
const FEWEST_LINES = 6;

export const tally = (counts) => NAMES.filter((state) => counts[state]).map((state) => element("span", {}, mark(state), counts[state].toLocaleString("en")));

// Keeps the boards of grids that are still there, and gives them the new data.
export function follow(boards, { grids, hosts, at }) {
  return new Map(grids.map((grid) => {
    const board = boards.get(grid.name) ?? new Board(grid.name);
    board.data.update(grid, hosts, at);
    return [grid.name, board];
  }));
}

export function arrangeChildren(parent, nodes) {
  if (nodes.length !== parent.children.length || nodes.some((node, index) => node !== parent.children[index])) parent.replaceChildren(...nodes);
}

// How many rows and columns fit. A phone groups rather than scrolls, which would hide a red column.
function roomIn({ width, height, fills }, split) {
  const lines = (pixels, pitch) => Math.min(MOST_LINES, Math.floor(pixels / pitch));
  if (fills) return [lines(0.8 * height, LEAST_PITCH * (split ? 1.5 : 1)), lines(0.75 * width, LEAST_PITCH)];
  return Array(2).fill(width < PHONE_WIDTH ? lines(0.75 * width, TOUCH_PITCH) : MOST_LINES);
}

export class Board {
  data = new GridData();
  #body;

  constructor(name) {
    this.header = element("header");
    this.trail = element("p", { class: "trail" });
    this.plot = element("div", { class: "plot" });
    this.legend = element("ul", { class: "legend", "aria-label": "Legend" });
    this.method = element("p", { class: "muted method" });
    this.node = element("section", { class: "card board", "data-grid": name }, this.header, this.trail, this.plot, this.legend, this.method);
    const point = ({ target, pointerType }) => pointerType === "touch" || showTip(target.closest(".cell"), this.data);
    for (const type of ["pointermove", "focusin"]) this.plot.addEventListener(type, point);
    for (const type of ["pointerleave", "focusout"]) this.plot.addEventListener(type, hideTip);
  }

  #use(Kind) {
    if (!(this.#body instanceof Kind)) this.#body = new Kind();
    arrangeChildren(this.plot, [this.#body.node]);
    return this.#body;
  }

  // Frees its cells while it is off the screen.
  rest() {
    this.#body = null;
    this.plot.replaceChildren();
  }

  // All but the cells. On a wall this comes first for every card, since the cells get the room that is left.
  frame(view, mode) {
    const { grid } = this.data;
    const whole = gridUrl(grid.name, view, { from: [], to: [] });
    this.node.dataset.mode = mode;
    refill(
      this.header,
      element("h2", grid.title.length > LONG_TITLE ? { class: "long" } : {}, element("a", { href: whole }, grid.title)),
      element("span", { class: "muted" }, grid.name),
      element("div", { class: "tally" }, tally(grid.counts)),
    );
    const side = (steps) => steps.map(stepName).join(" › ") || "anywhere";
    this.trail.hidden = !view.from.length && !view.to.length;
    refill(this.trail, element("a", { href: whole }, "Whole grid"), ` › from ${side(view.from)} to ${side(view.to)}`);
    const key = (className, text) => element("li", {}, element("span", { class: `mark ${className}` }), text);
    // A wall has one line to spare, so it explains only what can be seen, and the limits.
    const meanings = Object.entries(grid.legend).filter(([state]) => mode !== "fill" || grid.counts[state] || ["warning", "critical"].includes(state));
    refill(
      this.legend,
      meanings.map(([state, meaning]) => element("li", {}, mark(state), `${STATES[state].word}${meaning && `: ${meaning}`}`)),
      key("untested", view.q ? "Not tested, or no match" : "Not tested"),
      this.data.at ? null : key("changed", `Changed in the last ${FRESH_MS / 60000} min`),
      view.split ? key("halves", "Upper: row to column. Lower: the way back") : null,
    );
    refill(this.method, grid.method);
  }

  // "fill" fits the card's size, "page" and "card" grow to hold the cells, "thumbnail" gives only the pattern.
  // view.highlight names paths to pick out, each as "SOURCE/DEST".
  draw(view, mode) {
    const { data, plot } = this;
    if (mode === "list") return this.#use(PathList).draw(data, view);
    const fills = mode === "fill";
    const space = { width: plot.clientWidth, height: plot.clientHeight, fills };
    const room = roomIn(space, view.split);
    const cramped = [data.grid.sources.length, data.width].some((count, side) => room[side] < Math.min(count + 1, FEWEST_LINES));
    if (mode === "thumbnail" || cramped) return this.#use(Thumbnail).draw(data, view, space);

    const layout = arrange(data, view, room);
    if (!layout.rows.length) {
      this.#body = null;
      return refill(plot, element("p", { class: "muted" }, view.problems && !view.q ? "No problems." : "No path matches."));
    }
    const rowHeight = (mode === "page" ? 88 : 56) * (view.split ? 1.3 : 1);
    if (!fills) space.height = Math.min(Math.max(560, innerHeight - 220), 40 + layout.rows.length * rowHeight);
    const pairs = view.highlight.map((text) => text.split("/").map((name) => data.hosts.get(name))).filter(([source, dest]) => source && dest);
    this.#use(Matrix).draw(data, view, layout, space, new Set(pairs.map((pair) => data.position(...pair)).filter((position) => position >= 0)));
  }
}
