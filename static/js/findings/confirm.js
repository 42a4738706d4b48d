// "Confirm it": the tests that would confirm a finding, their cost, a button, their progress and their answers.
import { element, refill } from "../dom.js";
import { callApi } from "../forms.js";
import { getJson } from "../poll.js";
import { moment, plural } from "../time.js";

const RUNNING_MS = 1500;
const IDLE_MS = 10000;
const MARKS = {
  for: ["+", "For"], against: ["−", "Against"], neither: ["·", "Neither for nor against"], unclear: ["≈", "Unclear"],
  untested: ["?", "Could not test"], skipped: ["–", "Not run"], waiting: ["…", "Waiting"], booked: ["…", "Booked"],
  running: ["▸", "Running"], reporting: ["▸", "Waiting for the result"],
};
const VERDICTS = { confirmed: "Confirmed", revised: "Another cause", doubted: "Doubted", open: "Not settled", untested: "Could not test" };

const note = (text) => element("p", { class: "muted" }, text);
const path = (trial) => note(`${trial.source} → ${trial.dest}, IPv${trial.ip_version}: ${trial.what}`);

function plannedRow(trial, at) {
  return element("li", {}, element("span", { class: "sign", "aria-hidden": "true" }, at + 1), element("div", {},
    element("p", { class: "question" }, trial.question),
    path(trial),
    element("dl", {}, element("dt", {}, "If yes"), element("dd", {}, trial.if_yes), element("dt", {}, "If no"), element("dd", {}, trial.if_no)),
    note([trial.cost, trial.condition].filter(Boolean).join(". "))));
}

function outcome(trial) {
  if (trial.status === "done") return [element("strong", {}, `${trial.answer[0].toUpperCase()}${trial.answer.slice(1)}: `), `${trial.figures}. ${trial.meaning}`];
  if (trial.reason) return [element("strong", {}, `${MARKS[trial.status][1]}: `), trial.reason];
  if (trial.status === "running") return [element("progress", { value: trial.progress, "aria-label": "Running" })];
  return [trial.status === "booked" ? `Booked. It starts in ${trial.starts_in_s} s.` : `${MARKS[trial.status][1]}.`];
}

function askedRow(trial) {
  const kind = trial.status !== "done" ? trial.status : trial.answer === "unclear" ? "unclear" : trial.bearing;
  const [sign, word] = MARKS[kind];
  return element("li", { class: `is-${kind}` }, element("span", { class: "sign", role: "img", "aria-label": word, title: word }, sign),
    element("div", {}, element("p", { class: "question" }, trial.question), path(trial), element("p", {}, outcome(trial))));
}

function headline(round) {
  if (round.running) return [element("strong", {}, "Testing: "), `${round.ended} of ${plural(round.trials.length, "test")} ended.`];
  if (round.out_of_date) return [element("span", { class: "badge" }, "Out of date"), ` ${round.out_of_date}`];
  return [element("span", { class: `badge is-${round.verdict}` }, VERDICTS[round.verdict]), ` ${round.conclusion}`];
}

export function mountConfirm(container, findingId) {
  const url = `/api/v1/findings/${findingId}/tests`;
  const sheet = new URL("../../css/confirm.css", import.meta.url);
  if (!document.querySelector("link[href*='/confirm.'][rel=stylesheet]")) document.head.append(element("link", { rel: "stylesheet", href: sheet }));

  const status = element("p", { role: "status", class: "headline" });
  const [results, planned, cost, summary] = [element("div"), element("div"), element("span"), element("summary")];
  const button = element("button", { type: "button", class: "primary" });
  const offer = element("div", { class: "actions", hidden: "" }, button, cost);
  const details = element("details", { hidden: "" }, summary, planned);
  const [refusal, trouble] = [0, 1].map(() => element("p", { class: "error", role: "alert", hidden: "" }));
  const panel = element("div", { class: "confirm" }, status, results, offer, refusal, details, trouble);
  container.replaceChildren(panel);
  let [timer, latest, wasRunning, hadRound] = [null, 0, false, null];

  function say(line, text) {
    line.hidden = !text;
    line.textContent = text ?? "";
  }

  function draw({ plan, round, cannot, may_run, simulated }) {
    refill(status, ...(round ? headline(round) : []));
    refill(results, ...(round ? [
      note(`Asked by ${round.asked_by} at ${moment(round.asked)}.${simulated ? " The results are simulated." : ""}`),
      element("ol", { class: round.out_of_date ? "trials old" : "trials" }, round.trials.map(askedRow)),
    ] : []));
    offer.hidden = Boolean(round?.running);
    button.hidden = !plan || !may_run;
    button.textContent = round ? "Test again" : "Confirm it";
    const login = may_run ? [] : [" Running them needs an operator: ", element("a", { href: `/login?next=${encodeURIComponent(location.pathname)}` }, "log in"), "."];
    refill(cost, ...(plan ? [`${plural(plan.trials.length, "test")}: ${plan.cost}.`, ...login] : [cannot ?? ""]));
    details.hidden = !plan;
    summary.textContent = "What would run, and why";
    if (hadRound !== Boolean(round)) details.open = !round;
    if (plan) refill(planned, element("ol", { class: "trials" }, plan.trials.map(plannedRow)), plan.notes.map(note));
    // The page around it may want to read the finding again.
    if (wasRunning && !round?.running) container.dispatchEvent(new CustomEvent("confirmed", { bubbles: true }));
    [wasRunning, hadRound] = [Boolean(round?.running), Boolean(round)];
  }

  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    const answer = await getJson(url).catch((error) => error);
    if (mine !== latest) return;
    say(trouble, answer instanceof Error ? `The tests cannot be shown as they are now: ${answer.message}.` : null);
    if (!(answer instanceof Error)) draw(answer);
    if (panel.isConnected) timer = setTimeout(refresh, wasRunning ? RUNNING_MS : IDLE_MS);
  }

  button.addEventListener("click", async () => {
    button.disabled = true;
    say(refusal, null);
    await callApi("POST", url).catch((error) => say(refusal, `Nothing was booked: ${error.message}.`));
    await refresh();
    button.disabled = false;
  });
  refresh();
}
