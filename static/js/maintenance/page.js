import { byId, element, firstData, refill, table } from "../dom.js";
import { callApi, showError } from "../forms.js";
import { poll } from "../poll.js";
import { setUpForm } from "./form.js";
import { capital, coverage, minute, occurrenceTable } from "./words.js";

const SECTIONS = { current: "In force now", upcoming: "Upcoming", past: "Past" };
const DONE = { create: "Created", edit: "Edited", extend: "Extended", end: "Ended early", skip: "Skipped one", cancel: "Cancelled" };
const ACTIONS = {
  extend: { label: "Extend by 1 h", method: "POST", path: "/extend", body: { by: "1h" } },
  end: { label: "End now", method: "POST", path: "/end", ask: "End this occurrence now? What is still bad will alert." },
  skip: { label: "Skip next", method: "POST", path: "/skip", ask: "Leave out the next occurrence?" },
  cancel: { label: "Cancel", method: "DELETE", path: "", ask: "Cancel this window, and every occurrence to come?" },
};
const { only, windows, url } = firstData();
const operate = Boolean(byId("plan"));

function buttons({ id, status, repeat }) {
  if (!operate || status === "past") return null;
  const [running, repeats] = [status === "current", repeat !== "once"];
  const offered = Object.entries({ extend: running, end: running, skip: repeats, cancel: repeats || !running }).filter(([, shown]) => shown);
  const button = ([action]) => element("button", { type: "button", "data-id": id, "data-action": action, class: action === "cancel" ? "danger" : "" }, ACTIONS[action].label);
  return element("div", { class: "actions" }, offered.map(button), only ? null : element("a", { href: `/maintenance/${id}` }, "Edit"));
}

function entry(one) {
  const title = element("a", { href: `/maintenance/${one.id}`, class: "in-text" }, one.reason);
  const badge = one.cancelled ? element("span", { class: "badge" }, "cancelled") : null;
  return element(
    "article",
    { class: "window" },
    element("h3", {}, title, " ", badge, " ", element("span", { class: "muted" }, `#${one.id}, by ${one.author}`)),
    element("p", {}, coverage(one)),
    one.cells || one.status === "past" ? null : element("p", { class: "error" }, "The mesh has changed, and this no longer covers anything."),
    one.repeat === "once" ? null : element("p", {}, capital(one.when)),
    occurrenceTable(one, only ? undefined : 1),
    buttons(one),
  );
}

const card = (title, ...children) => element("section", { class: "card", "aria-label": title }, element("h2", {}, title), ...children);

function draw(shown) {
  const cards = Object.entries(SECTIONS).map(([status, title]) => {
    const own = shown.filter((one) => one.status === status);
    return own.length ? card(title, own.map(entry)) : only || status === "past" ? null : card(title, element("span", { class: "muted" }, "None."));
  });
  const change = (one) => [minute(one.time), `${DONE[one.action]} by ${one.by}`, `${one.reason}. ${capital(one.covers)}; ${one.when}`];
  refill(byId("windows"), cards, only ? card("Changes", table(["UTC", "What", "It then said"], shown[0].changes.map(change))) : null);
}

draw(windows);
const refresh = poll(() => url, (answer) => draw(answer.windows ?? [answer]));
if (byId("plan")) setUpForm(byId("plan"), only ? windows[0] : null);

byId("windows").addEventListener("click", async ({ target }) => {
  const action = ACTIONS[target.dataset.action];
  if (!action || (action.ask && !confirm(action.ask))) return;
  target.disabled = true;
  try {
    await callApi(action.method, `/api/v1/maintenance/${target.dataset.id}${action.path}`, action.body);
    showError(byId("trouble"), null);
    // The form beside it would still hold the old times.
    if (only) location.reload();
  } catch (error) {
    showError(byId("trouble"), error.message);
  }
  await refresh();
  target.disabled = false;
});
