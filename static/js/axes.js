// How every graph's axes look, in Chart.js's terms.
import { colour, faded } from "./colours.js";

export const smallText = () => ({ color: colour("--muted"), font: { size: 11 } });

// `show` words a tick's value, and `marks` fixes the ticks as [{ value, label }]. The rest is Chart.js's own.
export function axis({ show, marks, title, ticks, ...more } = {}) {
  const wording = marks ? { autoSkip: false, callback: (_, at) => marks[at].label } : { maxTicksLimit: 6, ...(show && { callback: (value) => show(value) }) };
  return {
    type: "linear",
    border: { display: false },
    grid: { color: faded(colour("--line"), 0.7), tickLength: 4 },
    title: { display: Boolean(title), text: title, color: colour("--muted") },
    ticks: { ...smallText(), maxRotation: 0, ...wording, ...ticks },
    ...(marks && { afterBuildTicks: (scale) => (scale.ticks = marks.map(({ value }) => ({ value }))) }),
    ...more,
  };
}
