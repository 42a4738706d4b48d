const POLL_MS = 4000;
const TIMEOUT_MS = 10000;

const clockTime = (time) => `${new Date(time).toISOString().slice(11, 19)} UTC`;

function age(since) {
  const seconds = Math.round((Date.now() - since) / 1000);
  return seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
}

export async function getJson(url) {
  // "no-cache" revalidates by ETag; the timeout stops a hung request from freezing the page.
  const response = await fetch(new URL(url, location.origin), { cache: "no-cache", signal: AbortSignal.timeout(TIMEOUT_MS) })
    .catch(() => Promise.reject(new Error("the server does not answer")));
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the server answered ${response.status}`);
}

// Keeps a page fresh, and says so loudly when it cannot. Returns a function that refreshes at once.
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
      const data = await getJson(currentUrl());
      if (mine !== latest) return;
      draw(data);
      lastGood = Date.now();
      document.getElementById("updated").textContent = `Updated ${clockTime(lastGood)}`;
    } catch (error) {
      if (mine !== latest) return;
      problem = `Not live: ${error.message}. What is shown is from ${clockTime(lastGood)}, ${age(lastGood)} ago.`;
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
