// Who else suffers: for each host and link, the other bad pairs that share it and the good ones that clear it.
import { byId, element, mark, pairUrl, refill } from "../dom.js";
import { getJson } from "../poll.js";
import { tallyOf, topologyUrl } from "../topology/words.js";
import { api } from "./view.js";

const REFRESH_MS = 60_000;
const BADGES = { suspect: ["warning", "suspect"], cleared: ["cleared", "✓ cleared"], partly: ["", "partly cleared"], alone: ["", "only this path"] };
const REMARKS = {
  partly: "Good paths come this way, but may take another of its load-balanced links or silent routers.",
  unknown: "No other pair over it has a current result that clears it.",
};
let asked = { key: null, time: 0 };

const hostRow = (share) => ({ ...share, title: `${share.what === "source" ? "From" : "Into"} ${share.name}`, findings: [] });
function linkRow(link, index) {
  const { kind, label, names, answered } = link.to;
  const hop = kind === "silent" ? "a silent hop" : kind === "host" || Object.keys(names).length ? label : answered.join(" or ");
  return { ...link, hop: index + 1, title: link.name ? `${hop}, by ${link.name}` : hop, place: link.name ?? `the link into ${hop}` };
}

function row(share, { grid, ip_version: ip }, key, open) {
  const pairs = [...share.bad_pairs, ...share.good_pairs];
  const item = ({ source, dest, state }) => element("li", {}, mark(state), element("a", { href: pairUrl(source, dest, grid) }, `${source} → ${dest}`));
  const quiet = (...children) => element("li", { class: "muted" }, ...children);
  const more = share.bad + share.good - pairs.length;
  const [style, text] = share.findings.length ? ["critical", "✕ suspect"] : BADGES[share.verdict] ?? [];
  const links = [...share.findings.map((id) => [`/findings/${id}`, `Finding ${id}`]), ...(share.id ? [[topologyUrl({ grid, ip, link: share.id }), "This link in the topology"]] : [])];
  return element(
    "details",
    { "data-name": key, "data-verdict": share.verdict, ...(open.has(key) && { open: "" }) },
    element("summary", {}, element("span", {}, share.hop ? element("span", { class: "muted" }, `${share.hop} `) : null, share.title), text ? element("span", { class: `badge ${style}` }, text) : null, share.verdict === "alone" ? null : element("span", { class: "muted nowrap" }, tallyOf(share))),
    element(
      "ul",
      { class: "verdicts" },
      links.length ? element("li", {}, links.map(([href, name]) => element("a", { href }, name))) : null,
      pairs.map(item),
      more ? quiet(`and ${more} more`) : null,
      share.hop && REMARKS[share.verdict] ? quiet(REMARKS[share.verdict]) : pairs.length ? null : quiet("No other measured pair shares it."),
    ),
  );
}

function conclusion({ bad, traced }, shares) {
  const place = (share) => share.place ?? share.title.replace(/^./, (letter) => letter.toLowerCase());
  const [named, suspects] = [shares.filter(({ findings }) => findings.length), shares.filter(({ verdict }) => verdict === "suspect")];
  const untraced = traced ? "" : " With a trace test on this path, its hops are compared too.";
  if (named.length) return `The diagnosis suspects ${named.map(place).join("; ")}.`;
  if (!shares.some((share) => share.bad)) return `No ${bad ? "other " : ""}bad pair shares a host or a link with this one.${untraced}`;
  if (!bad) return `Other bad pairs share part of this path.${untraced}`;
  if (!suspects.length) return `Other pairs are bad too, but good pairs cross each part that they share.${untraced}`;
  const most = Math.max(...suspects.map((share) => share.bad));
  const names = suspects.filter((share) => share.bad === most).map(place);
  return `A suspect, not a proof: ${names.join("; ")}. ${most} other bad ${most === 1 ? "pair shares" : "pairs share"} ${names.length > 1 ? "each" : "it"}, and no good one.${untraced}`;
}

function wayPart(way, answer, open) {
  const caveats = [
    way.borrowed && `By the trace from ${way.borrowed.join(" to ")}.`,
    !way.fresh && (way.reached ? "The trace is old, so the route may have changed." : "The trace stops short."),
  ].filter(Boolean);
  return [
    element("h3", { class: `key ${way.forward ? "forward" : "back"}` }, `${way.source} → ${way.dest} `, element("span", { class: "muted" }, "the link into each hop")),
    caveats.length ? element("p", { class: "muted" }, caveats.join(" ")) : null,
    ...way.links.map(linkRow).map((link) => row(link, answer, `${way.forward} ${link.hop}`, open)),
  ];
}

export async function drawNeighbours(lead, findings) {
  const [card, box] = [byId("neighbours"), byId("shares")];
  card.hidden = !lead?.forward;
  const key = `${lead?.grid} ${lead?.state} ${findings.map(({ id }) => id)}`;
  if (card.hidden || (key === asked.key && Date.now() - asked.time < REFRESH_MS)) return;
  const mine = (asked = { key, time: Date.now() });
  const answer = await getJson(api("/neighbours", { grid: lead.grid })).catch((error) => error);
  if (mine !== asked) return;
  if (answer instanceof Error) return refill(box, element("p", { class: "error" }, `Could not compare: ${answer.message}.`));
  const open = new Set([...box.querySelectorAll("[open]")].map((node) => node.dataset.name));
  const hosts = answer.shares.filter(({ what }) => what !== "hop").map(hostRow);
  const shares = [hosts[0], ...(answer.ways.find(({ forward }) => forward)?.links.map(linkRow) ?? []), hosts[1]];
  const suspected = (way) => way.bad || way.links.some((link) => link.findings.length);
  const worthListing = answer.bad || shares.some((share) => share.bad) || answer.ways.some(suspected);
  const ways = answer.ways.filter((way) => way.forward || suspected(way));
  byId("neighbours-grid").textContent = lead.title;
  refill(box, element("p", {}, conclusion(answer, shares)), ...(worthListing ? [hosts.map((host) => row(host, answer, host.what, open)), ...ways.map((way) => wayPart(way, answer, open))] : []));
}
