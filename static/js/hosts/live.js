// Keeps the [data-live] parts of a page that the server draws fresh, and says so loudly when it cannot.
import { clockTime, lasting } from "../time.js";

const EVERY_MS = 10000;
const banner = document.getElementById("offline");
let lastGood = Date.now();
let latest = 0;
let timer;

// Changes only what differs, so that focus, selection and scrolling stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const alike = old.cloneNode().isEqualNode(fresh.cloneNode()) && old.childNodes.length === fresh.childNodes.length;
  if (!alike) return old.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...old.childNodes].forEach((child, index) => patch(child, children[index]));
}

export async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  let problem = "";
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) }).catch(() => null);
    if (!response?.ok) throw new Error(response ? `the server answered ${response.status}` : "the server does not answer");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latest) return;
    if (!page.querySelector("[data-live]")) throw new Error("the server answered with another page");
    document.dispatchEvent(new CustomEvent("fetched", { detail: page }));
    for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
    lastGood = Date.now();
    document.getElementById("updated").textContent = `Updated ${clockTime(lastGood)}`;
  } catch (error) {
    if (mine !== latest) return;
    problem = `Not live: ${error.message}. What is shown is from ${clockTime(lastGood)}, ${lasting(lastGood)} ago.`;
  }
  Object.assign(banner, { textContent: problem, hidden: !problem });
  document.body.classList.toggle("offline", Boolean(problem));
  clearTimeout(timer);
  timer = setTimeout(refresh, EVERY_MS);
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.getElementById("updated").textContent = `Updated ${clockTime(lastGood)}`;
timer = setTimeout(refresh, EVERY_MS);
