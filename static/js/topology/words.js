// Links and nodes in words and signs, for the topology, a finding's page and the pair page.
import { element } from "../dom.js";
import { withQuery } from "../boards/view.js";
import { alarmOf } from "../routers/tables.js";

export const VERDICTS = {
  suspect: { style: "critical", sign: "✕", word: "Suspect", meaning: "a finding names it" },
  bad: { style: "warning", sign: "!", word: "Not cleared", meaning: "bad paths cross it, and no good one" },
  cleared: { style: "ok", sign: "✓", word: "Cleared", meaning: "a good path crosses it" },
  unknown: { style: "pending", sign: "–", word: "Unknown", meaning: "no current result crosses it" },
};

export function verdictMark(verdict) {
  const { style, sign, word } = VERDICTS[verdict];
  return element("span", { class: `mark ${style}`, role: "img", "aria-label": word }, sign);
}

export const topologyUrl = (values) => withQuery("/topology", values).replaceAll("%2C", ",");
export const nodeChoice = (node) => (node.kind === "host" ? { host: node.host } : { hop: node.id });
export const tallyOf = ({ bad, good }) => `${bad.toLocaleString("en")} bad, ${good.toLocaleString("en")} good`;

// An answer of /api/v1/topology, indexed. A host that a finding names gets `findings`, as a link has.
export function indexed(drawing) {
  const blame = (node) => drawing.findings.filter(({ hosts }) => hosts.includes(node.host)).map(({ id }) => id);
  const nodes = new Map(drawing.nodes.map((node) => [node.id, { ...node, findings: blame(node) }]));
  const ends = ({ from, to }) => `${nodes.get(from).label} → ${nodes.get(to).label}`;
  const links = new Map(drawing.links.map((link) => [link.id, { ...link, ends: ends(link), alarm: alarmOf(link.interfaces), label: link.name ?? ends(link), backId: `${link.to},${link.from}` }]));
  return { ...drawing, nodes, links };
}
