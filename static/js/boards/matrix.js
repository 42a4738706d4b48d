// A grid as a table of links: rows send, columns receive. A link is one path, or a group that opens into detail.
import { STATES, element } from "../dom.js";
import { plural } from "../time.js";
import { summarise } from "./arrange.js";
import { NAMES, isProblem } from "./data.js";
import { fit } from "./fit.js";
import { linkAfter } from "./keys.js";
import { gridUrl, pathUrl } from "./view.js";

const FLASH_MS = 15000;
const BRIEF = { failed: "failed", stale: "stale", pending: "no data", maintenance: "maintenance" };
const short = (count) => (count < 1000 ? count : `${Math.floor(count / 1000)}k`);

export class Matrix {
  #links = [];
  #shape;
  #stop;

  constructor() {
    this.node = element("table", { class: "matrix", role: "grid" });
    this.node.addEventListener("focusin", ({ target }) => this.#makeStop(target));
    this.node.addEventListener("keydown", (event) => {
      const link = !event.altKey && !event.metaKey && linkAfter(this.#links, event.target.spot, event.key);
      if (!link) return;
      event.preventDefault();
      link.focus();
    });
  }

  #makeStop(link) {
    if (this.#stop) this.#stop.tabIndex = -1;
    this.#stop = link;
    if (link) link.tabIndex = 0;
  }

  // In a split cell the upper half is row to column, and the lower half is the way back.
  #build({ rows, columns }, cells, halves) {
    const [wasAt, hadFocus] = [this.#stop?.spot.key, this.#stop === document.activeElement];
    this.#links = cells.map((line, row) => line.map((cell, column) => {
      if (!cell.total) return null;
      const spot = { row, column, key: `${cell.from.step}\n${cell.to.step}\n${row % halves}` };
      return Object.assign(element("a", { tabindex: -1 }), { spot });
    }));
    const heading = ({ label, hosts }, scope) => element("th", { scope, title: hosts.length > 1 ? `${label}: ${hosts.length} hosts` : hosts[0].label }, element("span", {}, label));
    const parts = (row, column) => this.#links.slice(row * halves, (row + 1) * halves).map((line) => line[column]);
    const box = (links) => element("td", {}, links.some(Boolean) ? links.map((link) => link ?? element("span", { class: "half" })) : []);
    const axes = element("th", { class: "axes" }, element("span", {}, "To →"), element("span", {}, "From ↓"));
    this.node.replaceChildren(
      element("thead", {}, element("tr", {}, axes, columns.map((line) => heading(line, "col")))),
      element("tbody", {}, rows.map((line, row) => element("tr", {}, heading(line, "row"), columns.map((_, column) => box(parts(row, column)))))),
    );
    const links = this.#links.flat().filter(Boolean);
    this.#makeStop(links.find((link) => link.spot.key === wasAt) ?? links[0]);
    if (hadFocus) this.#stop?.focus({ preventScroll: true });
  }

  draw(data, view, layout, space, picked) {
    const { rows, columns, keeps } = layout;
    const cellOf = (from, to, back) => Object.assign(summarise(data, from.hosts, to.hosts, keeps, picked), { from, to, back });
    const cells = rows.flatMap((row) => [columns.map((column) => cellOf(row, column, false)), ...(view.split ? [columns.map((column) => cellOf(column, row, true))] : [])]);
    const shape = JSON.stringify([[rows, columns].map((lines) => lines.map(({ step, label }) => [step, label])), cells.map((line) => line.map(({ total }) => +!total).join(""))]);
    if (shape !== this.#shape) this.#build(layout, cells, view.split ? 2 : 1);
    this.#shape = shape;

    const { sizes, slanted, ...room } = fit(layout, space, view.split);
    for (const [name, pixels] of Object.entries(sizes)) this.node.style.setProperty(`--${name}`, `${pixels}px`);
    for (const [name, on] of Object.entries({ slanted, split: view.split, picking: picked.size > 0 })) this.node.classList.toggle(name, on);
    this.node.setAttribute("aria-label", `${data.grid.title}: rows send, columns receive`);
    const context = JSON.stringify([room, data.at, layout.grouped && view]);
    cells.forEach((line, row) => line.forEach((cell, column) => cell.total && paint(this.#links[row][column], cell, data, view, room, context)));
    const forward = cells.filter((_, row) => !view.split || row % 2 === 0);
    this.node.querySelectorAll("[scope=row]").forEach((heading, row) => blame(heading, forward[row]));
    this.node.querySelectorAll("[scope=col]").forEach((heading, column) => blame(heading, forward.map((line) => line[column])));
  }
}

// The name of a row or column that is mostly in one bad state takes its colour, to be read from across a room.
function blame(heading, cells) {
  const total = cells.reduce((sum, cell) => sum + cell.total, 0);
  const state = NAMES.find((_, rank) => isProblem(rank) && cells.reduce((sum, { counts }) => sum + counts[rank], 0) > Math.max(2, total / 2));
  const className = state ? `blamed ${state}` : "";
  if (heading.className !== className) heading.className = className;
}

function paint(link, cell, data, view, { roomy, named }, context) {
  const { from, to, rank, counts, total } = cell;
  const isGroup = from.hosts.length > 1 || to.hosts.length > 1;
  const state = NAMES[rank];
  const value = isGroup ? null : data.grid.values?.[cell.position];
  const news = cell.changed && (Date.now() - cell.changed < FLASH_MS ? "changed flash" : "changed");
  const className = ["cell", state, isGroup && "group", news, cell.picked && "picked"].filter(Boolean).join(" ");
  link.cell = Object.assign(cell, { isGroup });
  const look = `${className} ${value} ${counts} ${context}`;
  if (link.look === look) return;

  const { mark, word } = STATES[state];
  const [source, dest] = [from.hosts[0].name, to.hosts[0].name];
  const detail = isGroup ? `${counts[rank].toLocaleString("en")} of ${plural(total, "path")}` : value;
  // The way back, in a grid that is already narrowed, lies under the other side's steps.
  const [before, after] = cell.back ? [view.to, view.from] : [view.from, view.to];
  const opened = { from: [...before, from.step], to: [...after, to.step], group: "", ...(cell.back && data.grid.folded && { from: [...after, to.step], to: [...before, from.step] }) };
  Object.assign(link, { look, className, href: isGroup ? gridUrl(data.grid.name, view, opened) : pathUrl(source, dest, data) });
  Object.assign(link.dataset, isGroup ? { state } : { state, source, dest });
  link.setAttribute("aria-label", `${from.label} to ${to.label}: ${word}${detail ? `, ${detail}` : ""}${news ? ", just changed" : ""}`);
  if (!roomy) return link.replaceChildren(mark, ...(isGroup && isProblem(rank) && !view.split ? [element("small", {}, `${short(counts[rank])}`)] : []));
  const text = isGroup ? (state === "ok" ? word : `${counts[rank].toLocaleString("en")} of ${total.toLocaleString("en")}`) : value ?? BRIEF[state] ?? word;
  link.replaceChildren(element("span", {}, `${mark} ${text}`), ...(named ? [element("small", {}, `${from.label} → ${to.label}`)] : []));
}
