// The faults that are open, and those that have ended.
import { byId, element, refill } from "../dom.js";
import { poll } from "../poll.js";
import { lasting, plural } from "../time.js";
import { topologyUrl } from "../topology/words.js";
import { causeName, findingMark, notLooking, span, sureness } from "./words.js";

const PAGE = 50;
const MOST_PLACES = 3;
const before = new URLSearchParams(location.search).get("before")?.match(/^\d{1,15}$/)?.[0];

// The steps into one address are one link, as in the summary.
function place({ suspects, suspect_names: names, hosts }) {
  const links = names.filter((_, at) => !suspects[at].to || suspects.findIndex(({ to }) => to === suspects[at].to) === at);
  const every = [...new Set(names.length ? links : hosts)];
  const listed = `${every.slice(0, MOST_PLACES).join(", ")}${every.length > MOST_PLACES ? `, and ${every.length - MOST_PLACES} more` : ""}`;
  return every.length ? `${names.length ? (every.length > 1 ? "Links" : "Link") : every.length > 1 ? "Hosts" : "Host"} ${listed}` : "";
}

function row(finding) {
  const { id, state, page, summary, cause, confidence, pair_count: count, next_step: next, merged_into: into } = finding;
  const facts = [span(finding), plural(count, "path"), confidence === null ? null : `${sureness(confidence)} sure of the place`, `#${id}`];
  const line = (title, text) => (text && state === "open" ? element("div", { class: "line" }, element("span", { class: "muted" }, title), element("span", {}, text)) : null);
  return element(
    "li",
    { "data-finding": id },
    findingMark(finding),
    element(
      "div",
      {},
      element("a", { href: page, class: "summary" }, summary),
      element(
        "div",
        { class: "facts" },
        element("span", { class: "badge" }, causeName(cause)),
        element("span", { class: "muted" }, facts.filter(Boolean).join(" · ")),
        into ? element("a", { href: `/findings/${into}` }, `Merged into #${into}`) : element("a", { href: topologyUrl({ finding: id }) }, "Topology"),
      ),
      line("Where", place(finding)),
      line("Next", next),
    ),
  );
}

const urls = () => ["/api/v1/findings?brief=true", `/api/v1/findings?brief=true&state=closed&limit=${PAGE}${before ? `&before=${before}` : ""}`];

poll(urls, (open, past) => {
  const problem = notLooking(open);
  const quiet = (text) => element("li", { class: "muted" }, text);
  const none = problem ? "Not known." : "No fault is found.";
  Object.assign(byId("not-looking"), { hidden: !problem, textContent: problem ?? "" });
  byId("checked").textContent = problem ? "" : `Last looked ${lasting(0, 1000 * open.checked_ago_s)} ago`;
  byId("open-count").textContent = open.findings.length || "";
  refill(byId("open"), open.findings.length ? open.findings.map(row) : quiet(none), open.next ? quiet("These are the newest. More are open.") : null);
  refill(byId("past"), past.findings.length ? past.findings.map(row) : quiet("None is on record."));
  refill(byId("pages"), before ? element("a", { href: "/findings" }, "Newest") : null, past.next ? element("a", { href: `?before=${past.findings.at(-1).id}` }, "Older") : null);
});
