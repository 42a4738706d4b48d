// Every polled interface, the worst and then the fullest first.
import { STATES, byId, element, mark, query, refill, worstFirst } from "../dom.js";
import { rate } from "../numbers.js";
import { poll } from "../poll.js";
import { plural } from "../time.js";
import { here } from "./graph.js";
import { badCell, loadCell, nameCell, scrolling } from "./tables.js";

const PAGE = 200;
const REFRESH_MS = 10000;
let [answer, listed] = [null, PAGE];

const fullness = (one) => Math.max(one.in?.utilisation ?? 0, one.out?.utilisation ?? 0);
const isUnused = ({ state }) => state === "pending";

function row(one) {
  const loads = [one.in, one.out];
  const about = element("span", { class: "muted" }, one.addresses.slice(0, 2).join(" "));
  return [nameCell(one, `${one.router} ${one.name}`, one.alias), one.speed_bps ? rate(one.speed_bps) : "Not known", ...loads.map(loadCell), badCell(loads, "errors"), badCell(loads, "discards"), about];
}

function draw() {
  const words = byId("q").value.toLowerCase().split(/\s+/);
  const matches = (one) => words.every((word) => [one.router, one.name, one.alias, ...one.addresses, STATES[one.state].word].join(" ").toLowerCase().includes(word));
  const shown = answer.interfaces.filter(matches).sort((a, b) => isUnused(a) - isUnused(b) || worstFirst(a, b) || fullness(b) - fullness(a));
  const unheard = answer.routers.filter(({ state }) => state !== "ok");
  byId("count").textContent = `${plural(answer.interfaces.length, "interface")} of ${plural(answer.routers.length, "router")}`;
  byId("unheard").parentNode.hidden = !unheard.length;
  refill(byId("unheard"), unheard.map(({ name, state, reason }) => element("li", {}, mark(state), element("span", {}, element("strong", {}, name), `: ${reason}.`))));
  refill(byId("list"), shown.length ? scrolling(["Interface", "Speed", "In", "Out", "Errors", "Discards", "Addresses"], shown.slice(0, listed).map(row), "interfaces") : element("p", { class: "muted" }, answer.interfaces.length ? "None matches." : "None is known yet."));
  byId("more").hidden = shown.length <= listed;
}

byId("q").value = query().get("q") ?? "";
byId("q").addEventListener("input", () => {
  history.replaceState(null, "", here({ q: byId("q").value }));
  if (answer) draw();
});
byId("more").addEventListener("click", () => ((listed += PAGE), draw()));
poll(() => "/api/v1/interfaces", (fresh) => ((answer = fresh), draw()), { everyMs: REFRESH_MS });
