// A maintenance window in words, for the list and for the form's preview.
import { element, table } from "../dom.js";

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const coverage = ({ covers, cells }) => `${capital(covers)}: ${cells.toLocaleString("en")} ${cells === 1 ? "cell" : "cells"}`;
export const minute = (time) => time.slice(0, 16).replace("T", " ");

// The server's own text is cut up, so that the browser's zone plays no part.
function span(start, end) {
  const weekday = (time) => new Date(time.slice(0, 10)).toLocaleDateString("en", { weekday: "short", timeZone: "UTC" });
  const full = (time) => `${weekday(time)} ${minute(time)}`;
  const last = Date.parse(end) - Date.parse(start) < 23 * 3600e3 ? end.slice(11, 16) : full(end);
  return [element("span", { class: "nowrap" }, full(start)), " ", element("span", { class: "nowrap" }, `to ${last}`)];
}

export function occurrenceTable({ zone, occurrences }, most) {
  const sides = zone === "UTC" ? { UTC: "" } : { [zone]: "local_", UTC: "" };
  const rows = occurrences.slice(0, most).map((one) => Object.values(sides).map((side) => span(one[`${side}start`], one[`${side}end`])));
  return rows.length ? table(Object.keys(sides), rows) : element("p", { class: "muted" }, "It was never in force.");
}
