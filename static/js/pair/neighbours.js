// Who else suffers: for each host and hop, the other bad pairs that share it and the good ones that clear it.
import { element, mark, pairUrl, refill } from "../dom.js";
import { getJson } from "../poll.js";
import { api, byId } from "./view.js";

const REFRESH_MS = 60_000;
let asked = { key: null, time: 0 };

const nameOf = ({ what, name, ttl }) => ({ source: `From ${name}`, dest: `Into ${name}` })[what] ?? `Hop ${ttl}, ${name}`;

function row(share, grid, open) {
  const pairs = [...share.bad_pairs, ...share.good_pairs];
  const item = ({ source, dest, state }) => element("li", {}, mark(state), element("a", { href: pairUrl(source, dest, grid) }, `${source} → ${dest}`));
  const more = share.bad + share.good - pairs.length;
  const verdict = share.verdict === "unknown" ? null : element("span", { class: `badge ${share.verdict === "suspect" ? "warning" : ""}` }, share.verdict);
  return element(
    "details",
    { "data-name": nameOf(share), ...(open.has(nameOf(share)) && { open: "" }) },
    element("summary", {}, element("span", {}, nameOf(share)), verdict, element("span", { class: "muted nowrap" }, `${share.bad} bad, ${share.good} good`)),
    element("ul", { class: "verdicts" }, pairs.map(item), more || !pairs.length ? element("li", { class: "muted" }, more ? `and ${more} more` : "No other measured pair shares it.") : null),
  );
}

function conclusion({ bad, shares, traced }) {
  const suspects = shares.filter(({ verdict }) => verdict === "suspect");
  const untraced = traced ? "" : " With a trace test on this path, its hops are compared too.";
  if (!shares.some((share) => share.bad)) return `No ${bad ? "other " : ""}bad pair shares a host or a hop with this one.${untraced}`;
  if (!bad) return `Other bad pairs share part of this path.${untraced}`;
  if (!suspects.length) return `Other pairs are bad too, but good pairs cross each part that they share.${untraced}`;
  const most = Math.max(...suspects.map((share) => share.bad));
  const names = suspects.filter((share) => share.bad === most).map((share) => nameOf(share).replace(/^./, (letter) => letter.toLowerCase()));
  return `A suspect, not a proof: ${names.join("; ")}. ${most} other bad ${most === 1 ? "pair shares" : "pairs share"} ${names.length > 1 ? "each" : "it"}, and no good one.${untraced}`;
}

export async function drawNeighbours(lead) {
  const [card, box] = [byId("neighbours"), byId("shares")];
  card.hidden = !lead?.forward;
  const key = `${lead?.grid} ${lead?.state}`;
  if (card.hidden || (key === asked.key && Date.now() - asked.time < REFRESH_MS)) return;
  const mine = (asked = { key, time: Date.now() });
  const answer = await getJson(api("/neighbours", { grid: lead.grid })).catch((error) => error);
  if (mine !== asked) return;
  if (answer instanceof Error) return refill(box, element("p", { class: "error" }, `Could not compare: ${answer.message}.`));
  const open = new Set([...box.querySelectorAll("[open]")].map((node) => node.dataset.name));
  const worthListing = answer.bad || answer.shares.some((share) => share.bad);
  byId("neighbours-grid").textContent = lead.title;
  refill(box, element("p", {}, conclusion(answer)), worthListing ? answer.shares.map((share) => row(share, answer.grid, open)) : null);
}
