// Why a cell has its colour, fetched when the pointer or the focus rests on it.
import { STATES, element, mark } from "../dom.js";
import { getJson } from "../poll.js";
import { lasting, plural } from "../time.js";
import { NAMES } from "./data.js";
import { sparkline } from "./sparkline.js";
import { isoTime, withQuery } from "./view.js";

const REST_MS = 120;
const tip = document.getElementById("tip");
let shown = null;
let timer;

export function hideTip() {
  clearTimeout(timer);
  shown?.link.removeAttribute("aria-describedby");
  shown = null;
  tip.hidden = true;
}
addEventListener("keydown", ({ key }) => key === "Escape" && hideTip());
addEventListener("scroll", () => shown && !tip.hidden && place(shown.link), { capture: true, passive: true });

function place(link) {
  const box = link.getBoundingClientRect();
  const below = box.bottom + tip.offsetHeight + 16 < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(box.left + box.width / 2, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(4, below ? box.bottom + 8 : box.top - tip.offsetHeight - 8)}px`;
}

const packets = ({ lost, sent }) => `${lost.toLocaleString("en")} of ${plural(sent, "packet")} lost`;
const note = (...children) => element("p", { class: "muted" }, ...children);

function aboutPath(cell, { from, to }) {
  const { state, value, reason, limits, points, range, summary } = cell;
  const [source, dest] = [from.hosts[0], to.hosts[0]];
  const stoodIn = summary && [summary.value, summary.sent && packets(summary)].filter(Boolean).join(", ");
  return [
    source.shown !== source.label || dest.shown !== dest.label ? note(`${source.label} → ${dest.label}`) : "",
    element("p", { class: "verdict" }, mark(state), STATES[state].word, value ? element("b", {}, value) : ""),
    element("p", {}, reason, stoodIn ? ` In that ${cell.step_s > 3600 ? "day" : "hour"}: ${stoodIn}.` : ""),
    points.length ? sparkline(cell) : "",
    points.length ? note(`Over ${lasting(1000 * cell.start, 1000 * cell.end)}: ${[...new Set(range)].join(" to ") || "no value"}`) : "",
    cell.sent ? note(packets(cell)) : "",
    note(Object.entries(limits).map(([level, text]) => `${STATES[level].word} ${text}`).join(" · ")),
  ];
}

function aboutGroup({ counts, total }) {
  const lines = NAMES.map((state, rank) => counts[rank] ? element("p", { class: "verdict" }, mark(state), STATES[state].word, element("b", {}, counts[rank].toLocaleString("en"))) : "");
  return [...lines, note(`Open to see the ${plural(total, "path")}`)];
}

export function showTip(link, data) {
  if (!link) return hideTip();
  if (link === shown?.link && link.look === shown.look) return;
  if (link !== shown?.link) hideTip();
  const mine = (shown = { link, data, look: link.look });
  const { cell } = link;
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const url = withQuery("/api/v1/wall/cell", { grid: data.grid.name, source: link.dataset.source, dest: link.dataset.dest, at: data.at && isoTime(1000 * data.at) });
    const body = cell.isGroup ? aboutGroup(cell) : await getJson(url).then((answer) => aboutPath(answer, cell), (error) => [note(error.message)]);
    if (mine !== shown) return;
    tip.replaceChildren(element("strong", {}, `${cell.from.label} → ${cell.to.label}`), ...body);
    tip.hidden = false;
    link.setAttribute("aria-describedby", tip.id);
    place(link);
  }, REST_MS);
}

// After a redraw, so that the tip never outlives what it describes.
export function refreshTip() {
  if (shown) showTip(shown.link.isConnected && shown.link, shown.data);
}
