// Every experiment, the newest first.
import { byId, element, refill } from "../dom.js";
import { getJson, poll } from "../poll.js";
import { moment } from "../time.js";
import { factorName, pathName, progressBar, progressWords, simulatedBadge, statusBadge, underWay, verdictMark } from "./words.js";

const PAGE = 20;
const MOST_PATHS = 3;
const query = new URLSearchParams(location.search);
const ends = Object.fromEntries(["source", "dest"].filter((end) => query.get(end)).map((end) => [end, query.get(end)]));
const before = query.get("before")?.match(/^\d{1,15}$/)?.[0];
const verdicts = new Map();
let [listed, fetching] = [[], false];

const withEnds = (path, more = {}) => `${path}?${new URLSearchParams({ ...ends, ...more })}`.replace(/\?$/, "");

function row(one) {
  const { verdict, problem } = verdicts.get(one.id) ?? {};
  const paths = one.paths.slice(0, MOST_PATHS).map((path) => pathName(...path)).join(", ") + (one.paths.length > MOST_PATHS ? ` and ${one.paths.length - MOST_PATHS} more` : "");
  const facts = [paths, Object.keys(one.factors).map(factorName).join(" × "), progressWords(one), one.reason, `${moment(one.created)} by ${one.asked_by}`, `#${one.id}`];
  return element(
    "li",
    {},
    element("div", { class: "toolbar" }, element("a", { href: `/experiments/${one.id}`, class: "name" }, one.name), statusBadge(one), simulatedBadge(one), underWay(one) ? progressBar(one) : null),
    element("p", {}, verdict ? [verdictMark(verdict), verdict.headline] : element("span", { class: "muted" }, problem ? `The verdict is not known: ${problem}.` : "Working out the verdict…")),
    element("div", { class: "muted" }, facts.filter(Boolean).join(" · ")),
  );
}

function draw() {
  const none = element("li", { class: "muted" }, "None so far. An experiment runs two settings or more on a path, in turns, and says which does best.");
  refill(byId("experiments"), listed.length ? listed.map(row) : none);
}

// One at a time, since each may take the server a while.
async function fetchVerdicts() {
  if (fetching) return;
  fetching = true;
  for (const { id, version } of listed.filter((one) => verdicts.get(one.id)?.version !== one.version)) {
    verdicts.set(id, await getJson(`/experiments/${id}/verdict`).then(({ verdict }) => ({ verdict, version }), ({ message }) => ({ problem: message })));
    draw();
  }
  fetching = false;
}

byId("new").href = withEnds("/experiments/new");
byId("filter").hidden = !Object.keys(ends).length;
byId("filter").append(`Only ${pathName(ends.source ?? "any host", ends.dest ?? "any host")}. `, element("a", { href: "/experiments" }, "Show all"));
poll(() => withEnds("/api/v1/experiments", { limit: PAGE, ...(before && { before }) }), ({ experiments, next }) => {
  listed = experiments;
  draw();
  fetchVerdicts();
  refill(byId("pages"), before ? element("a", { href: withEnds("/experiments") }, "Newest") : null, next ? element("a", { href: withEnds("/experiments", { before: listed.at(-1).id }) }, "Older") : null);
});
