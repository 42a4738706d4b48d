// The stack of graphs on one time axis, with its shared cursor and selection.
import { byId, element, refill } from "../dom.js";
import { timeTicks } from "../ticks.js";
import { period, stamp } from "./format.js";
import { drawStrip, marksNear, shadesOf } from "./marks.js";
import { graphsOf, place, pointNear } from "./measures.js";
import { margins, Panel } from "./panel.js";
import { pointLink } from "./point.js";
import { go, ofFamily, zone } from "./view.js";

const NEAR_PX = 6;
const stack = byId("graphs");

export const graphs = {
  panels: new Map(),
  span: null,
  marks: [],
  cursor: null,
  anchor: null, // the other end of a selection

  get width() {
    return stack.clientWidth - margins().left - margins().right;
  },
  get nearMs() {
    return (NEAR_PX * (this.span.end - this.span.start)) / this.width;
  },
  clamp(time) {
    return Math.min(this.span.end, Math.max(this.span.start, time));
  },
  timeAt(clientX) {
    const share = (clientX - stack.getBoundingClientRect().left - margins().left) / this.width;
    return this.clamp(this.span.start + share * (this.span.end - this.span.start));
  },
  pixelAt(time) {
    return margins().left + (this.width * (this.clamp(time) - this.span.start)) / (this.span.end - this.span.start);
  },

  draw(pair) {
    this.span = { start: Date.parse(pair.start), end: Date.parse(pair.end) };
    const series = ofFamily(pair.series);
    place(series, this.span);
    const wanted = graphsOf(series);
    if (String([...wanted.keys()]) !== String([...this.panels.keys()])) {
      for (const [key, panel] of this.panels) if (!wanted.has(key)) panel.destroy();
      this.panels = new Map([...wanted].map(([key, { measure }]) => [key, this.panels.get(key) ?? new Panel(measure)]));
      const nodes = [...this.panels.values()].map(({ node }) => node);
      byId("charts").replaceChildren(...(nodes.length ? nodes : [element("p", { class: "muted" }, "Nothing to graph. Add a latency or throughput test between these hosts.")]));
    }
    this.marks = ofFamily(pair.marks);
    const ticks = timeTicks(this.span.start, this.span.end, this.width / 75, zone());
    const shared = { span: this.span, ticks, cells: pair.cells, shades: shadesOf(this.marks) };
    drawStrip(this.marks, this);
    for (const [key, graph] of wanted) this.panels.get(key).draw(graph, shared);
    this.point(this.cursor, this.anchor);
  },

  // Moves the cursor, or with null hides it. Returns what it reads.
  point(time, anchor = null) {
    [this.cursor, this.anchor] = [time === null ? null : this.clamp(time), anchor];
    const [line, label] = [byId("cursor"), byId("cursor-time")];
    const readings = [...this.panels.values()].map((panel) => panel.read(this.cursor, this.nearMs));
    line.hidden = time === null;
    if (time === null) return "";
    const ends = [this.cursor, anchor ?? this.cursor].sort((a, b) => a - b);
    const [left, right] = ends.map((end) => this.pixelAt(end));
    Object.assign(line.style, { left: `${left}px`, width: `${right - left}px` });
    line.classList.toggle("late", left > stack.clientWidth / 2);
    label.style.maxWidth = `${Math.min(420, stack.clientWidth / 2 - 10)}px`;
    const when = `${anchor === null ? stamp(this.cursor) : period(...ends)} ${zone()}`;
    const happened = anchor === null ? marksNear(this.marks, this.cursor, this.nearMs).slice(0, 3) : [];
    refill(label, element("strong", {}, when), happened.map((text) => element("div", {}, text)));
    return [`${when}.`, ...readings, ...happened].join(" ");
  },

  // The next point of any series, or a step across a silence.
  neighbour(direction) {
    const from = this.cursor ?? this.span.end + 1;
    const places = [...this.panels.values()].flatMap(({ group }) => group.flatMap(({ points }) => points.map(({ x }) => x)));
    const ahead = places.filter((x) => (x - from) * direction > 0);
    return ahead.length ? ahead.reduce((a, b) => (Math.abs(a - from) < Math.abs(b - from) ? a : b)) : direction > 0 ? this.span.end : this.span.start;
  },

  // The point nearest the cursor, on that panel if one is given. Of two alike, the line nearer to `clientY`.
  open(node = null, clientY = null) {
    const candidates = [...this.panels.values()].filter((panel) => !node || panel.node === node).flatMap((panel) =>
      panel.group.flatMap((series) => {
        const point = pointNear(series, this.cursor, this.nearMs);
        if (!point) return [];
        const value = point[panel.measure.main] ?? null;
        const y = value === null ? 0 : panel.chart.scales.y.getPixelForValue(panel.measure.height?.(value) ?? value);
        const down = clientY === null ? 0 : clientY - panel.canvas.getBoundingClientRect().top - y;
        return [{ series, point, distance: Math.hypot(this.pixelAt(point.x) - this.pixelAt(this.cursor), down) }];
      }),
    );
    const [best] = candidates.sort((a, b) => a.distance - b.distance);
    if (best) go(pointLink(best.series, best.point.time, best.series.bucket_s));
  },
};
