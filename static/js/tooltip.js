// Why a cell has its colour, fetched when the pointer or the focus rests on it.
import { element } from "./dom.js";
import { getJson } from "./poll.js";

const REST_MS = 120;
const tip = document.getElementById("tip");
let shown = null;
let timer;

export function hideTip() {
  clearTimeout(timer);
  shown = null;
  tip.hidden = true;
}

export function showTip(event, grid, pair, labels) {
  if (!pair) return hideTip();
  const url = `/api/v1/grids/${encodeURIComponent(grid)}?${new URLSearchParams(pair)}`;
  if (url !== shown) {
    hideTip();
    shown = url;
    const reason = element("span");
    tip.replaceChildren(element("strong", {}, `${labels[pair.source]} → ${labels[pair.dest]}`), reason);
    timer = setTimeout(async () => {
      reason.textContent = await getJson(url).then(({ cells }) => cells[0].reason, (error) => error.message);
      if (url === shown) tip.hidden = false;
    }, REST_MS);
  }
  const box = event.target.getBoundingClientRect();
  const [x, y] = [event.clientX ?? box.right, event.clientY ?? box.bottom];
  tip.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - 400))}px`;
  tip.style.top = `${y > innerHeight - 150 ? y - 130 : y + 16}px`;
}
