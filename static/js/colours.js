// The theme's colours, as a canvas can use them.
import { resolvedColour } from "./dom.js";

let known = new Map();
document.addEventListener("themechange", () => (known = new Map()));

export function colour(variable, className = "") {
  const key = `${variable} ${className}`;
  if (!known.has(key)) known.set(key, resolvedColour(variable, className));
  return known.get(key);
}

export const faded = (solid, alpha) => solid.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
