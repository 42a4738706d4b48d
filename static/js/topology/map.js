// Nodes and directed links as SVG. Each direction has its own lane, on the right as it travels.
// Zooming spreads the nodes and leaves marks and names their size, so that more names fit.
import { openSide, placeLabels, shortened, square } from "./labels.js";
import { layOut } from "./layout.js";
import { VERDICTS, nodeChoice, tallyOf } from "./words.js";

const LANE = 3;
const MOST_STRETCH = 1.9;
const LONGEST_LINK = 170;
const READABLE_LINK = 60;
const CROWDED_LINK = 38;
const MANY_NODES = 200;
const MOST_ZOOM = 24;

function svg(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  set(node, attributes).append(...children);
  return node;
}

function set(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) if (node.getAttribute(name) !== String(value)) node.setAttribute(name, value);
  return node;
}

const classes = (always, flags) => [always, ...Object.keys(flags).filter((name) => flags[name])].join(" ");
const points = (...some) => some.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

function linkShape() {
  const parts = { title: svg("title"), hit: svg("path", { class: "hit" }), line: svg("path", { class: "line" }), ticks: svg("path", { class: "ticks" }), arrow: svg("path", { class: "arrow" }) };
  return { ...parts, anchor: svg("a", {}, ...Object.values(parts)) };
}

function nodeShape({ kind }) {
  const [title, body] = [svg("title"), kind === "host" ? svg("rect", { x: -5, y: -5, width: 10, height: 10, rx: 2 }) : svg("circle", { r: kind === "silent" ? 6 : 4.5 })];
  return { title, anchor: svg("a", {}, title, svg("circle", { class: "hit", r: 9 }), set(body, { class: "body" }), kind === "silent" ? svg("text", {}, "?") : "") };
}

function describe({ anchor, title }, text, attributes) {
  if (title.textContent !== text) title.textContent = text;
  set(anchor, { ...attributes, "aria-label": text });
}

export class NetworkMap {
  #places = new Map();
  #links = new Map();
  #nodes = new Map();
  #view = { zoom: 1, x: 0, y: 0 }; // x and y: the place in the middle, from that of the whole
  #layers = Object.fromEntries(["links", "marked", "nodes", "labels"].map((name) => [name, svg("g")]));
  #shape;
  #look;
  #frame;

  // `baseUrl` gives the address to which a choice of link, hop or host is added.
  constructor(box, label, baseUrl) {
    Object.assign(this, { box, baseUrl });
    this.node = box.appendChild(svg("svg", { class: "network", role: "group", "aria-label": label }, ...Object.values(this.#layers)));
    set(this.#layers.labels, { "aria-hidden": true });
    new ResizeObserver(() => this.#placeSoon()).observe(box);
  }

  #rebuild({ nodes, links }) {
    this.#places = layOut([...nodes.keys()], [...links.values()], this.#places);
    this.#links = new Map([...links.keys()].map((id) => [id, this.#links.get(id) ?? linkShape()]));
    this.#nodes = new Map([...nodes.values()].map((node) => [node.id, nodeShape(node)]));
    this.#layers.marked.replaceChildren();
    this.#layers.links.replaceChildren(...[...this.#links.values()].map(({ anchor }) => anchor));
    this.#layers.nodes.replaceChildren(...[...this.#nodes.values()].map(({ anchor }) => anchor));
  }

  // `chosen` is an answer of /api/v1/topology/paths: the links that its paths take are lit.
  draw(graph, chosen) {
    const shape = [...graph.nodes.keys(), ...graph.links.keys()].join(" ");
    if (shape !== this.#shape) this.#rebuild(graph);
    Object.assign(this, { graph, chosen });
    this.#shape = shape;
    const base = this.baseUrl();
    const urlOf = (choice) => `${base}${base.includes("?") ? "&" : "?"}${String(new URLSearchParams(choice)).replaceAll("%2C", ",").replaceAll("%3A", ":")}`;
    const [lit, back] = [chosen?.links ?? {}, new Set(chosen?.back)];
    const onPaths = new Set([...Object.keys(lit), ...back].flatMap((id) => id.split(",")));
    for (const link of graph.links.values()) {
      const one = this.#links.get(link.id);
      const flags = { lit: link.id in lit, back: back.has(link.id) && !(link.id in lit), chosen: link.id === chosen?.link, lone: !graph.links.has(link.backId) };
      const text = `${link.label}: ${VERDICTS[link.verdict].word}. ${link.paths ? tallyOf(link) : "No route takes it now"}${link.balanced ? ". Load-balanced" : ""}${link.alarm ? `. Interface: ${link.alarm}` : ""}`;
      // Only suspects are tab stops. The others are reached from the lists beside the map.
      describe(one, text, { class: classes(`link is-${link.verdict}`, flags), href: urlOf({ link: link.id }), tabindex: link.findings.length ? 0 : -1, "data-link": link.id });
      one.weight = link.findings.length ? 4.5 : flags.chosen ? 4 : flags.lit ? 1.4 + 1.4 * Math.sqrt(lit[link.id] / chosen.paths) : link.verdict === "bad" || flags.back ? 2.2 : 1.3;
      const layer = this.#layers[link.findings.length ? "marked" : "links"];
      if (one.anchor.parentNode !== layer) layer.append(one.anchor);
    }
    for (const node of graph.nodes.values()) {
      const flags = { lit: onPaths.has(node.id), chosen: node.id === chosen?.node, "is-suspect": node.findings.length };
      const text = [...new Set([node.label, ...node.addresses])].join(", ") + (node.findings.length ? ": Suspect" : "");
      describe(this.#nodes.get(node.id), text, { class: classes(`node ${node.kind}`, flags), href: urlOf(nodeChoice(node)), tabindex: node.findings.length ? 0 : -1, "data-node": node.id });
    }
    this.onPaths = onPaths;
    this.node.classList.toggle("choosing", Boolean(chosen?.paths));
    const look = JSON.stringify([[...graph.links.values()].map(({ id, name, findings, balanced, alarm }) => [id, name, findings, balanced, alarm, this.#links.get(id).weight]), [...graph.nodes.values()], chosen?.node]);
    if (look !== this.#look) this.#placeSoon();
    this.#look = look;
  }

  // The whole fills the box, upright if that is tall, and stretched only so far.
  #fit() {
    const { clientWidth: width, clientHeight: height } = this.box;
    const turn = ([x, y]) => (height > width ? [y, x] : [x, y]);
    const every = [...this.#places.values()].map(turn);
    const [xs, ys] = [0, 1].map((axis) => [Math.min, Math.max].map((most) => most(...every.map((place) => place[axis]))));
    const room = [(width - Math.min(150, width / 4)) / (xs[1] - xs[0] || 1), (height - 56) / (ys[1] - ys[0] || 1)];
    const scale = room.map((one) => Math.min(one, MOST_STRETCH * Math.min(...room), LONGEST_LINK) * this.#view.zoom);
    const centred = (place) => turn(place).map((value, axis) => value - ([xs, ys][axis][0] + [xs, ys][axis][1]) / 2);
    const reach = [(xs[1] - xs[0]) / 2, (ys[1] - ys[0]) / 2];
    // The room that a node has: a link's length, or less where many nodes share the area.
    const pitch = Math.sqrt(scale[0] * scale[1] * Math.min(1, ((2 * reach[0] + 1) * (2 * reach[1] + 1)) / every.length));
    return { width, height, scale, centred, reach, pitch };
  }

  #placeSoon() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#place());
  }

  #place() {
    if (!this.#places.size || !this.box.clientWidth) return;
    const fit = this.#fit();
    const { width, height, scale, centred, pitch } = fit;
    const at = new Map([...this.#places].map(([id, place]) => {
      const [x, y] = centred(place);
      return [id, [width / 2 + (x - this.#view.x) * scale[0], height / 2 + (y - this.#view.y) * scale[1]]];
    }));
    const crowded = pitch < CROWDED_LINK;
    this.node.classList.toggle("crowded", crowded);
    this.node.classList.toggle("roomy", pitch > 1.4 * READABLE_LINK);
    this.box.classList.toggle("zoomed", this.#view.zoom > 1);
    const [angles, flags, lanes, lines] = [new Map([...at.keys()].map((id) => [id, []])), [], [], []];
    for (const link of this.graph.links.values()) {
      const [[x1, y1], [x2, y2], { hit, line, ticks, arrow, weight: full }] = [at.get(link.from), at.get(link.to), this.#links.get(link.id)];
      const [length, angle] = [Math.hypot(x2 - x1, y2 - y1), Math.atan2(y2 - y1, x2 - x1)];
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      const weight = crowded && full < 1.4 ? full / 2 : full;
      const lane = (crowded ? LANE / 4 : LANE / 2) + weight / 2;
      const spot = (along, aside = 0) => [x1 + along * cos - (lane + aside) * sin, y1 + along * sin + (lane + aside) * cos];
      const stroke = (aside) => `M${points(spot(0, aside), spot(length, aside))}`;
      const [size, middle] = [Math.min(4 + 2.2 * weight, Math.max(8, length / 2)), length / 2];
      set(hit, { d: stroke(3) });
      const tick = (along) => `M${points(spot(along, -1), spot(along, weight / 2 + 5))}`;
      set(line, { d: stroke(0), "stroke-width": weight.toFixed(1) });
      set(ticks, { d: link.balanced && !crowded ? tick(length / 4) + tick(length / 4 + 3.5) : "" });
      set(arrow, { d: `M${points(spot(middle + size * 0.7), spot(middle - size * 0.5, size * 0.62), spot(middle - size * 0.5, -size * 0.62))}z` });
      angles.get(link.from).push(angle);
      angles.get(link.to).push(angle > 0 ? angle - Math.PI : angle + Math.PI);
      if (link.findings.length) lanes.push(...[0.25, 0.5, 0.75].map((part) => square(spot(part * length), part === 0.5 ? 9 : 5)));
      else if (!crowded) lines.push(...[0.25, 0.5, 0.75].map((part) => spot(part * length)));
      if (link.findings.length || link.name || link.alarm) flags.push({ ...link, point: spot(middle, 4), angle: angle + Math.PI / 2 });
    }
    for (const [id, point] of at) set(this.#nodes.get(id).anchor, { transform: `translate(${points(point)})${crowded && !this.graph.nodes.get(id).findings.length ? " scale(.55)" : ""}` });
    this.#label(at, angles, flags, { lanes, lines }, fit);
  }

  #label(at, angles, flags, { lanes, lines }, fit) {
    const { graph, chosen, onPaths } = this;
    const inView = ([x, y]) => x > 0 && y > 0 && x < fit.width && y < fit.height;
    const ends = (links) => new Set(links.flatMap(({ from, to }) => [from, to]));
    const [suspected, picked] = [ends(flags.filter(({ findings }) => findings.length)), ends([graph.links.get(chosen?.link)].filter(Boolean))];
    const blame = (findings, name) => `✕ ${findings.map((id) => `#${id}`).join(" ")}${name ? ` ${shortened(name)}` : ""}`;
    const ofNode = (node) => {
      const [isHost, named] = [node.kind === "host", node.label !== node.id];
      const matters = picked.has(node.id) || node.id === chosen?.node || (chosen?.route && onPaths.has(node.id));
      const rank = node.findings.length ? 0 : matters ? 1 : isHost ? (onPaths.has(node.id) ? 2 : 3) : suspected.has(node.id) ? 4 : named ? 5 : 6;
      if (node.kind === "silent" || (rank === 6 && fit.pitch < READABLE_LINK) || (rank === 5 && fit.pitch < CROWDED_LINK)) return [];
      if (rank === 3 && chosen?.paths && fit.pitch < CROWDED_LINK) return [];
      const style = node.findings.length ? "blame" : `${isHost ? "host" : "hop"}${chosen?.paths && !onPaths.has(node.id) ? " aside" : ""}`;
      const text = node.findings.length ? blame(node.findings, node.label) : shortened(node.label);
      return { text, style, rank, point: at.get(node.id), angle: openSide(angles.get(node.id)), scale: isHost ? 1 : 0.88, firm: rank < 2 || (rank < 5 && fit.pitch >= CROWDED_LINK && graph.nodes.size < MANY_NODES) };
    };
    const ofLink = ({ findings, name, alarm, point, angle }) =>
      findings.length ? { text: `${blame(findings, name)}${alarm ? ` · ${alarm}` : ""}`, style: "blame", rank: 0, point, angle, scale: 1, firm: true }
      : alarm ? { text: `! ${alarm}`, style: "alarm", rank: 1, point, angle, scale: 0.9 }
      : { text: shortened(name), style: "hop named-link", rank: 5, point, angle, scale: 0.85 };
    const wanted = [...flags.map(ofLink), ...[...graph.nodes.values()].flatMap(ofNode)].filter(({ point }) => inView(point)).sort((a, b) => a.rank - b.rank);
    const dots = [...at.values()].filter(inView).map((point) => square(point, fit.pitch < CROWDED_LINK ? 3 : 5));
    const placed = placeLabels(wanted, { lanes, dots, lines: lines.filter(inView).map((point) => square(point, 3)) }, fit);
    this.#layers.labels.replaceChildren(...placed.map(({ text, style, x, y }) => svg("text", { class: style, x: x.toFixed(1), y: y.toFixed(1) }, text)));
  }

  // By pixels. Some of the network always stays in view.
  pan(dx, dy) {
    const { scale, reach } = this.#fit();
    const within = (value, axis) => Math.max(-1, Math.min(1, value / (reach[axis] || 1))) * reach[axis] * (this.#view.zoom > 1);
    Object.assign(this.#view, { x: within(this.#view.x - dx / scale[0], 0), y: within(this.#view.y - dy / scale[1], 1) });
    this.#placeSoon();
  }

  // About a point, in pixels from the middle. A factor of 0 shows the whole.
  zoom(factor, [x, y] = [0, 0]) {
    const before = this.#view.zoom;
    this.#view.zoom = Math.max(1, Math.min(MOST_ZOOM, before * factor));
    const gain = this.#view.zoom / before - 1;
    this.pan(-x * gain, -y * gain);
  }

  // Brings nodes into view, and closer if the whole is too crowded to read. With none, it shows the whole.
  reveal(ids) {
    const known = ids.filter((id) => this.#places.has(id));
    this.#view = { zoom: 1, x: 0, y: 0 };
    const { width, height, scale, centred, pitch } = this.#fit();
    if (known.length && pitch < CROWDED_LINK) {
      const spans = [0, 1].map((axis) => [Math.min, Math.max].map((most) => most(...known.map((id) => centred(this.#places.get(id))[axis]))));
      const zoom = Math.min(READABLE_LINK / pitch, ...spans.map(([low, high], axis) => (0.7 * [width, height][axis]) / ((high - low) * scale[axis])));
      if (zoom > 1) this.#view = { zoom, x: (spans[0][0] + spans[0][1]) / 2, y: (spans[1][0] + spans[1][1]) / 2 };
    }
    this.#placeSoon();
  }
}
