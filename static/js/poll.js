import { clockTime, lasting } from "./time.js";

const POLL_MS = 4000;
const TIMEOUT_MS = 10000;

export async function getJson(url) {
  // "no-cache" revalidates by ETag; the timeout stops a hung request from freezing the page.
  const response = await fetch(new URL(url, location.origin), { cache: "no-cache", signal: AbortSignal.timeout(TIMEOUT_MS) })
    .catch(() => Promise.reject(new Error("the server does not answer")));
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the server answered ${response.status}`);
}

// Keeps a page fresh, and says so loudly when it cannot. Returns a function that refreshes at once.
// `currentUrl` may give several, and `draw` may return a reason why what it drew is not live.
export function poll(currentUrl, draw) {
  const banner = document.getElementById("offline");
  let lastGood = Date.now();
  let latest = 0;
  let timer;

  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    let problem = null;
    try {
      const answers = await Promise.all([currentUrl()].flat().map(getJson));
      if (mine !== latest) return;
      const warning = draw(...answers);
      problem = typeof warning === "string" ? warning : null;
      lastGood = Date.now();
      document.getElementById("updated").textContent = `Updated ${clockTime(lastGood)}`;
    } catch (error) {
      if (mine !== latest) return;
      problem = `Not live: ${error.message}. What is shown is from ${clockTime(lastGood)}, ${lasting(lastGood)} ago.`;
    }
    banner.textContent = problem ?? "";
    banner.hidden = !problem;
    document.body.classList.toggle("offline", Boolean(problem));
    timer = setTimeout(refresh, POLL_MS);
  }

  // A hidden tab's timers are slowed, so what it holds may be old.
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
