// Each variant's look: a colour, a shape and a dash. The lists differ in length, so that 30 variants differ in more than colour.
import { colour } from "../colours.js";
import { element } from "../dom.js";

const COLOURS = 7;
const SHAPES = [["circle", "●"], ["triangle", "▲"], ["rect", "■"], ["rectRot", "◆"], ["triangle", "▼", 180]];
const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3], [14, 5], [2, 3, 2, 9]];

export function lookOf(variant) {
  const [pointStyle, , rotation = 0] = SHAPES[variant % SHAPES.length];
  return { solid: colour(`--variant${variant % COLOURS}`), pointStyle, rotation, dash: DASHES[variant % DASHES.length] };
}

export function keyOf(variant, label) {
  const sign = element("span", { class: `variant${variant % COLOURS}`, "aria-hidden": "true" }, SHAPES[variant % SHAPES.length][1]);
  return element("span", { class: "nowrap" }, sign, ` ${label}`);
}
