// The theme's colours, as a canvas can use them.
import { resolvedColour } from "../dom.js";
import { family } from "./view.js";

let known = new Map();
document.addEventListener("themechange", () => (known = new Map()));

export function colour(variable, className = "") {
  const key = `${variable} ${className}`;
  if (!known.has(key)) known.set(key, resolvedColour(variable, className));
  return known.get(key);
}

export const faded = (solid, alpha) => solid.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);

// Direction and family differ in dash as well as in colour. pair.css draws the same in keys.
const DASHES = { forward: [], back: [6, 3], forward6: [1.5, 2.5], back6: [8, 3, 1.5, 3] };
export const strokeName = (series) => `${series.forward ? "forward" : "back"}${family() === "both" && series.ip_version === 6 ? 6 : ""}`;
export const strokeOf = (series) => ({ solid: colour(`--${strokeName(series)}`), dash: DASHES[strokeName(series)] });
