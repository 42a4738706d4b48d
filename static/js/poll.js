import { clockTime, lasting } from "./time.js";

const POLL_MS = 4000;
const TIMEOUT_MS = 10000;
const OVERDUE_MS = 25000;

export async function getJson(url) {
  // "no-cache" revalidates by ETag; the timeout stops a hung request from freezing the page.
  const response = await fetch(new URL(url, location.origin), { cache: "no-cache", signal: AbortSignal.timeout(TIMEOUT_MS) })
    .catch(() => Promise.reject(new Error("the server does not answer")));
  if (response.ok) return response.json().catch(() => Promise.reject(new Error("the server's answer broke off")));
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the server answered ${response.status}`);
}

// Keeps a page fresh, and says so loudly when it cannot. Returns a function that refreshes at once.
// `currentUrl` may give several, and `draw` may return a reason why what it drew is not live.
// While `live` gives false the page shows the past, which is fetched once.
export function poll(currentUrl, draw, { everyMs = POLL_MS, live = () => true } = {}) {
  const banner = document.getElementById("offline");
  let lastGood = Date.now();
  let watched = lastGood;
  let latest = 0;
  let timer;

  function warn(problem) {
    if (banner.textContent !== (problem ?? "")) banner.textContent = problem ?? "";
    banner.hidden = !problem;
    document.body.classList.toggle("offline", Boolean(problem));
  }
  const notLive = (why) => `Not live: ${why.replace(/\.$/, "")}. What is shown is from ${clockTime(lastGood)}, ${lasting(lastGood)} ago.`;

  async function refresh() {
    clearTimeout(timer);
    const [mine, asked] = [++latest, Date.now()];
    try {
      const answers = await Promise.all([currentUrl()].flat().map(getJson));
      if (mine !== latest) return;
      // Asked before the machine slept, so no news of the present.
      if (Date.now() - asked > OVERDUE_MS) return refresh();
      const warning = draw(...answers);
      watched = lastGood = Date.now();
      document.getElementById("updated").textContent = live() ? `Updated ${clockTime(lastGood)}` : "";
      warn(typeof warning === "string" ? warning : null);
      if (!live()) return;
    } catch (error) {
      if (mine !== latest) return;
      warn(live() ? notLive(error.message) : `That moment cannot be shown: ${error.message}.`);
    }
    timer = setTimeout(refresh, everyMs);
  }

  // Timers and timeouts stand still while a machine sleeps, so the age is checked against the clock.
  setInterval(() => {
    if (!live()) watched = Date.now();
    if (!banner.hidden || Date.now() - watched < OVERDUE_MS) return;
    warn(notLive("the page has not been refreshed"));
    refresh();
  }, 1000);
  // A hidden tab's timers are slowed, so what it holds may be old.
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  addEventListener("online", refresh);
  refresh();
  return refresh;
}
