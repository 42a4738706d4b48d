// The map in words: its key, and the list beside it.
import { STATES, element, mark, pairUrl } from "../dom.js";
import { plural } from "../time.js";
import { strokeAs } from "./painting.js";

const MOST_LISTED = 30;

function sample(state, colours) {
  const canvas = element("canvas", { width: 30, height: 8, "aria-hidden": "true" });
  const pen = canvas.getContext("2d");
  strokeAs(pen, state, colours);
  pen.stroke(new Path2D("M0 4H30"));
  return canvas;
}

export function legend(paths, far, notes, colours) {
  const counts = {};
  for (const { state } of paths) counts[state] = (counts[state] ?? 0) + 1;
  const states = Object.entries(counts).map(([state, count]) => element("span", { class: "marked" }, sample(state, colours), mark(state), `${STATES[state].word} ${count.toLocaleString("en")}`));
  const simulated = far.filter((host) => host.simulated).length;
  const others = far.length ? [`◆ ${plural(far.length, "host")} at other sites${simulated ? `, ${simulated.toLocaleString("en")} simulated` : ""}`] : [];
  const words = [...others, ...(far.some((host) => host.stale) ? ["◇ Stale entry"] : []), ...notes, "Outlines: Natural Earth"];
  return [...states, ...words.map((text) => element("span", {}, text))];
}

function list(items, row) {
  const more = items.length > MOST_LISTED ? element("li", { class: "muted" }, `and ${(items.length - MOST_LISTED).toLocaleString("en")} more`) : null;
  return element("ul", { class: "verdicts" }, items.slice(0, MOST_LISTED).map((item) => element("li", {}, row(item))), more);
}

function hostRow({ id, name, label, stale, simulated }) {
  const link = element("a", { href: id ? `/directory/hosts/${id}` : `/hosts/${encodeURIComponent(name)}` }, label);
  return [link, simulated ? element("span", { class: "badge" }, "Simulated") : null, stale ? element("span", { class: "badge stale" }, "Stale") : null];
}

export function details(chosen, paths, grid) {
  const address = ({ source, dest }) => pairUrl(source.name, dest.name, grid ?? "").replace(/\?grid=$/, "");
  const pathRow = (path) => [mark(path.state), element("a", { href: address(path) }, `${path.source.label} → ${path.dest.label}`)];
  if (!chosen) {
    const troubled = paths.filter(({ state }) => state !== "ok");
    const title = troubled.length ? "Paths that are not OK" : paths.length ? "Every path on the map is OK" : "No paths to draw";
    return [element("h2", {}, title), element("p", { class: "muted" }, "Choose a host or a line on the map."), list(troubled, pathRow)];
  }
  const hosts = chosen.hosts ? [element("h2", {}, plural(chosen.hosts.length, "host")), list(chosen.hosts, hostRow)] : [];
  return [...hosts, ...(chosen.far ? [] : [element("h2", {}, plural(paths.length, "path")), list(paths, pathRow)])];
}
