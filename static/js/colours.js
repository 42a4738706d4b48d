// The theme's colours, as a canvas can use them.
import { element } from "./dom.js";

let known = new Map();
document.addEventListener("themechange", () => (known = new Map()));

function resolved(variable, className) {
  const probe = document.body.appendChild(element("span", { class: className }));
  probe.style.color = `var(${variable})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

export function colour(variable, className = "") {
  const key = `${variable} ${className}`;
  if (!known.has(key)) known.set(key, resolved(variable, className));
  return known.get(key);
}

export const faded = (solid, alpha) => solid.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
