// The routers' interfaces that each direction passes: as they are, or were at the end of the range.
import { byId, element, refill } from "../dom.js";
import { getJson } from "../poll.js";
import { endsTable } from "../routers/tables.js";
import { stamp } from "./format.js";
import { strokeName } from "./palette.js";
import { api, isLive, ofFamily } from "./view.js";

let latest = 0;

export async function drawInterfaces(pair) {
  const [box, mine] = [byId("interfaces"), ++latest];
  if (!box) return;
  const answer = await getJson(api("/interfaces", isLive() ? {} : { at: pair.end })).catch((error) => error);
  if (mine !== latest) return;
  if (answer instanceof Error) return refill(box, element("p", { class: "error" }, `Could not read the interfaces: ${answer.message}.`));
  const ways = ofFamily(answer.routes).filter(({ interfaces }) => interfaces.length);
  const way = (one) => element("section", {}, element("h3", { class: `key ${strokeName(one)}` }, `${one.source} → ${one.dest} `, element("span", { class: "muted" }, `IPv${one.ip_version}`)), endsTable(one.interfaces));
  box.parentNode.hidden = !ways.length;
  byId("interfaces-when").textContent = isLive() ? "now" : `at ${stamp(pair.end)}`;
  refill(box, ways.map(way));
}
