// Cells and grids as lists, in words.
import { STATES, element, mark, refill } from "../dom.js";
import { getJson } from "../poll.js";
import { plural } from "../time.js";
import { eachPath, ends, searchFor } from "./arrange.js";
import { NAMES, isProblem } from "./data.js";
import { gridUrl, isoTime, pathUrl, withQuery } from "./view.js";

const PAGE = 100;
const head = (...names) => element("thead", {}, element("tr", {}, names.map((name) => element("th", { scope: "col" }, name))));

function stateInWords(state) {
  const sign = mark(state);
  sign.ariaHidden = true;
  return element("td", { class: "nowrap" }, sign, ` ${STATES[state].word}`);
}

// Rows that have not changed stay, so that a refresh does not move a reader's place.
function refillRows(body, rows) {
  const old = new Map([...body.children].map((row) => [row.dataset.key, row]));
  const kept = rows.map((row) => {
    const same = old.get(row.dataset.key);
    if (same) [...row.children].forEach((cell, index) => refill(same.children[index], ...cell.childNodes));
    return same ?? row;
  });
  if (kept.length === body.children.length && kept.every((row, index) => row === body.children[index])) return;
  const focused = body.contains(document.activeElement) && document.activeElement;
  body.replaceChildren(...kept);
  if (focused) focused.focus({ preventScroll: true });
}

export class PathList {
  #page = 0;
  #details = {};

  constructor() {
    [this.body, this.caption] = [element("tbody"), element("caption", { class: "muted" })];
    this.turners = [["Previous", -1], ["Next", 1]].map(([name, step]) => {
      const button = element("button", { type: "button" }, name);
      button.addEventListener("click", () => {
        this.#page += step;
        this.draw(this.data, this.view);
      });
      return button;
    });
    this.pages = element("div", { class: "actions" }, this.turners);
    this.node = element("div", { class: "paths" }, element("table", { class: "list" }, this.caption, head("Path", "State", "Why"), this.body), this.pages);
  }

  async draw(data, view) {
    Object.assign(this, { data, view });
    const sides = ends(data, { ...view, split: false }).map((hosts) => (view.sort === "name" ? hosts.toSorted((a, b) => a.shown.localeCompare(b.shown, undefined, { numeric: true })) : hosts));
    const positions = [];
    eachPath(data, ...sides, searchFor(data, view.q), (_source, _dest, position) => (!view.problems || isProblem(data.ranks[position])) && positions.push(position));
    if (!view.sort || view.sort === "worst") positions.sort((a, b) => data.ranks[a] - data.ranks[b]);
    const last = Math.max(0, Math.ceil(positions.length / PAGE) - 1);
    this.#page = Math.max(0, Math.min(this.#page, last));
    const shown = positions.slice(this.#page * PAGE, (this.#page + 1) * PAGE);

    refill(this.caption, last ? `Paths ${this.#page * PAGE + 1} to ${this.#page * PAGE + shown.length} of ${positions.length.toLocaleString("en")}` : plural(shown.length, "path"));
    this.pages.hidden = !last;
    this.turners.forEach((button, index) => (button.disabled = this.#page === [0, last][index]));
    this.#drawRows(shown);

    const url = withQuery("/api/v1/wall/cells", { grid: data.grid.name, positions: shown.join(), at: data.at && isoTime(1000 * data.at) });
    this.url = url;
    const cells = shown.length ? await getJson(url).catch(() => []) : [];
    if (url !== this.url) return;
    this.#details = { at: data.at, cells: new Map(cells.map((cell) => [`${cell.source}\n${cell.dest}`, cell])) };
    this.#drawRows(shown);
  }

  // A reason shows only beside the state and the moment that it is about.
  #drawRows(shown) {
    const { data } = this;
    refillRows(this.body, shown.map((position) => {
      const [source, dest] = [data.grid.sources[Math.floor(position / data.width)], data.grid.dests[position % data.width]];
      const [state, detail] = [NAMES[data.ranks[position]], this.#details.cells?.get(`${source}\n${dest}`)];
      const reason = detail?.state === state && this.#details.at === data.at ? detail.reason : "";
      const link = element("a", { href: pathUrl(source, dest, data) }, `${data.hosts.get(source).shown} to ${data.hosts.get(dest).shown}`);
      return element("tr", { "data-key": position }, element("th", { scope: "row" }, link), stateInWords(state), element("td", {}, reason));
    }));
  }
}

export class GridList {
  constructor() {
    this.body = element("tbody");
    this.node = element("section", { class: "card paths" }, element("table", { class: "list", "aria-label": "Grids" }, head("Grid", "Worst state", "Paths"), this.body));
  }

  draw(grids, view) {
    refillRows(this.body, grids.map(({ grid, worst }) => element(
      "tr",
      { "data-key": grid.name },
      element("th", { scope: "row" }, element("a", { href: gridUrl(grid.name, view) }, grid.title), " ", element("span", { class: "muted" }, grid.name)),
      stateInWords(worst),
      element("td", {}, NAMES.filter((state) => grid.counts[state]).map((state) => `${STATES[state].word}: ${grid.counts[state].toLocaleString("en")}`).join(", ")),
    )));
  }
}
