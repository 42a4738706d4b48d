// What is chosen, in words: a line above the map, and the detail below it.
import { tally } from "../boards/board.js";
import { pathUrl } from "../boards/view.js";
import { byId, element, mark, refill } from "../dom.js";
import { endsTable } from "../routers/tables.js";
import { lasting, plural } from "../time.js";
import { drawNaming } from "./naming.js";
import { choiceQuery, choiceUrl } from "./view.js";
import { VERDICTS, nodeChoice, tallyOf, verdictMark } from "./words.js";

const MOST_PATHS = 8;
const MOST_STEPS = 4;
const MOST_LINKS = 40;
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 });

const say = (...children) => element("p", {}, ...children);
const note = (...children) => element("p", { class: "muted" }, ...children);
const part = (title, ...children) => element("div", {}, element("h3", {}, title), ...children);
const nodeLink = (node) => element("a", { href: choiceUrl(nodeChoice(node)) }, node.label);
const findingLines = (graph, ids) => graph.findings.filter(({ id }) => ids.includes(id)).map(({ id, page, summary }) => say(element("a", { href: page }, `Finding ${id}`), `: ${summary}`));

function linkList(links) {
  const row = (link) => element("li", {}, verdictMark(link.verdict), element("span", {}, element("a", { href: choiceUrl({ link: link.id }) }, link.label), " ", element("span", { class: "muted" }, `${tallyOf(link)}${link.balanced ? ", load-balanced" : ""}${link.alarm ? `, ${link.alarm}` : ""}`)));
  return element("ul", { class: "verdicts" }, links.slice(0, MOST_LINKS).map(row), links.length > MOST_LINKS ? element("li", { class: "muted" }, `and ${links.length - MOST_LINKS} more`) : null);
}

function aboutLink(graph, link) {
  const [{ word, meaning }, back] = [VERDICTS[link.verdict], graph.links.get(link.backId)];
  const steps = link.steps.map(({ from, to }) => `${from ?? "*"} → ${to ?? "*"}`);
  const ends = [link.from, link.to].map((id) => graph.nodes.get(id));
  return [
    part(
      "This direction",
      say(element("strong", {}, `${word}: `), `${meaning}. It runs from `, nodeLink(ends[0]), " to ", nodeLink(ends[1]), "."),
      findingLines(graph, link.findings),
      link.paths ? null : say("No route takes it now."),
      link.balanced ? say("Load-balanced: several addresses answer at its far end, and a test may take any one of them.") : null,
      ends.some(({ kind }) => kind === "silent") ? say("One end answers no trace, so this may be more than one link.") : null,
      link.paths && !steps.length ? say("No trace shows it. It is assumed from the traces of another host at the same site.") : null,
      steps.length ? note(`In traces: ${steps.slice(0, MOST_STEPS).join(", ")}${steps.length > MOST_STEPS ? `, and ${steps.length - MOST_STEPS} more` : ""}`) : null,
      element("h3", {}, "The other direction"),
      back ? linkList([back]) : note("No trace shows it. Traffic goes back another way, or by addresses that are not known to be of these routers."),
    ),
    link.interfaces ? part("Its interfaces", endsTable(link.interfaces)) : null,
  ];
}

function aboutNode(graph, node) {
  const links = [...graph.links.values()].filter(({ from, to }) => from === node.id || to === node.id);
  const addresses = node.addresses.join(", ");
  const about = {
    host: [element("a", { href: `/hosts/${encodeURIComponent(node.host)}` }, `Host ${node.host}`), `, at ${addresses}.`],
    silent: ["A router that answers no trace. It is known only by its neighbours, so it may be more than one."],
    hop: [node.addresses.length > 1 ? `Taken for one router, from names and from where they stand in traces: ${addresses}.` : `A router's interface, ${addresses}.`],
  };
  return [part("Its links", say(...about[node.kind]), findingLines(graph, node.findings), linkList(links))];
}

function aboutRoute(graph, { route, back, trace }) {
  const links = (ids) => ids.map((id) => graph.links.get(id)).filter(Boolean);
  const mirrored = back?.length === route.length && links(route).every(({ backId }) => back.includes(backId));
  const { source, dest } = choiceQuery();
  return [
    part(
      "This way",
      trace.borrowed ? note(`By the trace from ${trace.borrowed.join(" to ")}, of the same two sites.`) : null,
      trace.fresh ? null : note(trace.reached ? "The last trace to get through is old, so this path clears nothing." : "The trace stops short, so the rest is not known."),
      linkList(links(route)),
    ),
    part(
      "The way back",
      note(!back ? "No trace shows it." : mirrored ? "In purple. It passes the same routers." : "In purple. It is not seen to pass the same routers.", " ", back ? element("a", { href: choiceUrl({ source: dest, dest: source }) }, "Choose\u00a0it") : null),
      back ? linkList(links(back)) : null,
    ),
  ];
}

function aboutFinding(graph, finding) {
  const links = finding.links.map((id) => graph.links.get(id));
  return [part(links.length ? "Suspects" : "Finding", findingLines(graph, [finding.id]), links.length ? linkList(links) : note(finding.hosts.length ? `It names no link, but ${finding.hosts.join(", ")}.` : "It names no link on this map."))];
}

function pathList(graph, { worst, states, loss }) {
  const total = Object.values(states).reduce((a, b) => a + b, 0);
  const when = { grid: { name: graph.grid }, at: graph.at && Date.parse(graph.at) / 1000 };
  const row = ({ source, dest, state }) => element("li", {}, mark(state), element("a", { href: pathUrl(source, dest, when) }, `${source} → ${dest}`));
  if (!total) return null;
  return part(
    total > MOST_PATHS ? `The worst ${MOST_PATHS} of ${plural(total, "path")}` : total > 1 ? "Paths" : "Graphs",
    loss ? note(`${total > 1 ? `${plural(loss.paths, "path")} together` : "It"} lost ${loss.lost.toLocaleString("en")} of ${plural(loss.sent, "packet")} (${PERCENT.format(loss.lost / loss.sent)})${loss.window_s ? ` in ${lasting(0, 1000 * loss.window_s)}` : ""}, anywhere along the way.`) : null,
    element("ul", { class: "verdicts paths" }, worst.slice(0, MOST_PATHS).map(row)),
  );
}

// `chosen` is an answer of /api/v1/topology/paths, the error that came instead, or null.
export function drawChoice(graph, chosen, findingId) {
  const failed = chosen instanceof Error;
  const [link, node] = [graph.links.get(chosen?.link), graph.nodes.get(chosen?.node)];
  const { source, dest } = choiceQuery();
  const finding = Object.keys(choiceQuery()).length ? null : graph.findings.find(({ id }) => id === findingId);
  byId("clear").hidden = !chosen;
  byId("choice").hidden = !chosen || failed;
  drawNaming(link, node);
  if (failed) return refill(byId("chosen"), element("span", { class: "error" }, `That cannot be shown: ${chosen.message}.`));
  if (!chosen) return refill(byId("chosen"), element("span", { class: "muted" }, graph.links.size ? "Choose a link to light the cells that cross it." : ""));
  const title = finding ? `#${finding.id} ${finding.summary}` : chosen.title;
  refill(byId("chosen"), link ? verdictMark(link.verdict) : null, element("strong", { title }, title), element("span", { class: "tally" }, tally(chosen.states)));
  const untraced = !chosen.paths && !link ? [part("Route", note(`No trace over IPv${graph.ip_version} shows ${source && dest ? "this path" : "these paths"}.`))] : [];
  const parts = link ? aboutLink(graph, link) : node ? aboutNode(graph, node) : finding ? aboutFinding(graph, finding) : chosen.route && source && dest ? aboutRoute(graph, chosen) : [];
  byId("choice-title").textContent = finding ? `Finding ${finding.id}` : chosen.title;
  refill(byId("detail"), parts, untraced, pathList(graph, chosen));
}
