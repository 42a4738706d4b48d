// How each direction and family is drawn.
import { colour } from "../colours.js";
import { family } from "./view.js";

// Direction and family differ in dash as well as in colour. pair.css draws the same in keys.
const DASHES = { forward: [], back: [6, 3], forward6: [1.5, 2.5], back6: [8, 3, 1.5, 3] };
export const strokeName = (series) => `${series.forward ? "forward" : "back"}${family() === "both" && series.ip_version === 6 ? 6 : ""}`;
export const strokeOf = (series) => ({ solid: colour(`--${strokeName(series)}`), dash: DASHES[strokeName(series)] });
