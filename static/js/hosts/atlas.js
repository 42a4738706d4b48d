// The map: what is in view, and what is chosen.
import { refill, worstFirst } from "../dom.js";
import { plural } from "../time.js";
import { steer } from "../topology/gestures.js";
import { details, legend } from "./atlas-words.js";
import { bounds, loadOutlines, project } from "./earth.js";
import { onScreen, paintFar, paintLand, paintLines, paintPlaces, paintWords, palette, segments } from "./painting.js";
import { gather, gatherFar, linesOf, pathsOf } from "./places.js";

const MOST_LINES = 1500;
const MARGIN_PX = 36;
const REACH_PX = 9;
// Scales, as the Earth's width in pixels.
const [ROUND_ONE_PLACE, FINE_FROM, CLOSEST_FIT, CLOSEST] = [1800, 2500, 1e5, 4e6];
const WORLD = { left: -0.47, right: 0.53, top: -0.25, bottom: 0.17 };

function distanceTo([[x1, y1], [x2, y2]], [x, y]) {
  const along = Math.max(0, Math.min(1, ((x - x1) * (x2 - x1) + (y - y1) * (y2 - y1)) / ((x2 - x1) ** 2 + (y2 - y1) ** 2) || 0));
  return Math.hypot(x1 + along * (x2 - x1) - x, y1 + along * (y2 - y1) - y);
}

export class Atlas {
  view = { x: 0, y: 0, scale: 1000 };
  hosts = [];
  paths = [];
  far = [];
  farNotes = [];
  outlines = {};
  chosenHosts = null; // by key, so that a choice outlasts a refresh and a zoom: one for a place, two for a line

  constructor(card) {
    Object.assign(this, { card, box: card.querySelector("#map"), canvas: card.querySelector("canvas"), colours: palette() });
    const buttons = card.querySelector("#zoom");
    steer(this, buttons);
    buttons.querySelector("[value=world]").addEventListener("click", () => this.frame(WORLD));
    this.box.addEventListener("click", (event) => event.defaultPrevented || this.choose([event.offsetX, event.offsetY]));
    new ResizeObserver(() => (this.isMoved ? this.changed() : this.fit())).observe(this.box);
    document.addEventListener("themechange", () => {
      this.colours = palette();
      this.changed();
    });
  }

  showMesh({ hosts, states }, grid) {
    this.hosts = hosts.map(([name, label, location, found], index) => ({ key: name, name, label, found, index, ...project(location) }));
    Object.assign(this, { paths: pathsOf(this.hosts, states), grid });
    this.changed();
  }

  showSearch(isNarrowed) {
    Object.assign(this, { isNarrowed, chosenHosts: null });
    this.fit();
  }

  showFar(answer, refit) {
    this.far = (answer?.hosts ?? []).map(([id, label, location, stale, simulated]) => ({ key: id, id, label, stale, simulated, ...project(location) }));
    const lacking = answer && answer.total - this.far.length;
    this.farNotes = !answer ? ["Other sites' hosts could not be loaded"] : lacking ? [`${plural(lacking, "host")} left out; search for fewer`] : [];
    this.changed();
    if (refit) this.fit();
  }

  fit() {
    const found = this.hosts.filter((host) => host.found);
    const points = this.isNarrowed || !found.length ? [...found, ...this.far] : found;
    if (points.length || this.hosts.length) this.frame(bounds(points.length ? points : this.hosts));
    this.isMoved = false;
  }

  frame({ left, right, top, bottom }) {
    const scale = Math.min((this.box.clientWidth - 2 * MARGIN_PX) / (right - left), (this.box.clientHeight - 2 * MARGIN_PX) / (bottom - top));
    this.move({ x: (left + right) / 2, y: (top + bottom) / 2, scale: Math.abs(scale) > CLOSEST ? ROUND_ONE_PLACE : Math.min(Math.abs(scale), CLOSEST_FIT) });
  }

  zoom(factor, [x, y] = [0, 0]) {
    if (!factor) return this.fit();
    const { scale } = this.view;
    const wanted = Math.min(CLOSEST, Math.max(this.box.clientWidth / 2, scale * factor));
    this.move({ x: this.view.x + x / scale - x / wanted, y: this.view.y + y / scale - y / wanted, scale: wanted });
  }

  pan(dx, dy) {
    const { x, y, scale } = this.view;
    this.move({ x: x - dx / scale, y: y - dy / scale, scale });
  }

  move({ x, y, scale }) {
    if (scale !== this.view.scale) this.scene = null;
    Object.assign(this, { isMoved: true, view: { ...this.view, x: x - Math.round(x), y: Math.max(-0.45, Math.min(0.45, y)), scale } });
    this.repaint();
  }

  choose(point) {
    const { places, farPlaces, lines } = this.scene ?? this.arrange();
    const nearest = (things, distance) => things.map((thing) => [distance(thing), thing]).filter(([gap]) => gap < REACH_PX).sort((a, b) => a[0] - b[0])[0]?.[1];
    const fromPlace = (place) => Math.hypot(...onScreen(this.view, place).map((value, axis) => value - point[axis]));
    const fromLine = (line) => Math.min(...segments(this.view, line).map((segment) => distanceTo(segment, point)));
    const place = nearest(places, fromPlace) ?? nearest(farPlaces, fromPlace);
    const line = nearest(lines.filter(({ state }) => state !== "ok"), fromLine) ?? nearest(lines, fromLine);
    this.chosenHosts = (place ? [place] : line && [line.from, line.to])?.map(({ hosts }) => hosts[0].key);
    this.changed();
  }

  changed() {
    this.card.hidden = !this.hosts.length && !this.far.length;
    this.scene = null;
    this.repaint();
  }

  arrange() {
    const [places, farPlaces] = [gather(this.hosts, this.view.scale), gatherFar(this.far, this.view.scale)];
    const ends = (this.chosenHosts ?? []).flatMap((key) => [...places, ...farPlaces].filter(({ hosts }) => hosts.some((host) => host.key === key)));
    const every = linesOf(this.paths, places);
    const touches = ({ from, to }) => (ends.length === 2 ? ends.includes(from) && ends.includes(to) && (from !== to || ends[0] === ends[1]) : [from, to].includes(ends[0]));
    const wanted = ends.length && !ends[0].far ? every.filter(touches) : every;
    const paths = wanted === every ? this.paths : wanted.flatMap((line) => line.paths).sort(worstFirst);
    const chosen = ends.length === 2 ? wanted[0] : ends[0];
    // Some of the OK lines, without the rest, would show hubs that are not there.
    const lines = wanted.length > MOST_LINES ? wanted.filter(({ state }) => state !== "ok").slice(0, MOST_LINES) : wanted;
    const notes = lines === wanted ? [] : [`Only the worst ${lines.length.toLocaleString("en")} of ${plural(wanted.length, "line")} are drawn; choose a host for all of its own`];
    this.card.querySelector("#legend").replaceChildren(...legend(this.paths, this.far, [...notes, ...this.farNotes], this.colours));
    refill(this.card.querySelector("#chosen"), ...details(chosen, paths, this.grid));
    return (this.scene = { places, farPlaces, lines, chosen });
  }

  // The fine outlines are seven times the size, so they are fetched only for a close view.
  land() {
    const wanted = this.view.scale < FINE_FROM ? "coarse" : "fine";
    if (!(wanted in this.outlines)) {
      this.outlines[wanted] = null;
      loadOutlines(this.box.dataset[wanted]).then((shapes) => (this.outlines[wanted] = shapes) && this.repaint(), () => {});
    }
    return this.outlines[wanted] ?? this.outlines.coarse ?? this.outlines.fine ?? [];
  }

  repaint() {
    this.frameAsked ??= requestAnimationFrame(() => {
      this.frameAsked = null;
      if (!this.card.hidden) this.paint();
    });
  }

  paint() {
    const { places, farPlaces, lines, chosen } = this.scene ?? this.arrange();
    const { canvas, colours } = this;
    const view = Object.assign(this.view, { width: this.box.clientWidth, height: this.box.clientHeight });
    Object.assign(canvas, { width: view.width * devicePixelRatio, height: view.height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    paintLand(pen, view, this.land(), colours);
    paintFar(pen, view, farPlaces, chosen, colours);
    paintLines(pen, view, lines, colours);
    paintPlaces(pen, view, places, chosen, colours);
    paintWords(pen, view, places, farPlaces, lines, colours);
  }
}
