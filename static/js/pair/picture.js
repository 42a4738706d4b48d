// The graphs as one picture that stands by itself.
import { colour } from "../colours.js";
import { period } from "./format.js";
import { KINDS } from "./marks.js";
import { strokeOf } from "./palette.js";
import { first, pathName, zone } from "./view.js";

const PAD = 16;
const LINE = 20;
const MOST_EVENTS = 10;

export function pictureOf(graphs) {
  const panels = [...graphs.panels.values()];
  const events = graphs.marks.filter(({ kind }) => kind !== "own_test").slice(0, MOST_EVENTS);
  const width = Math.max(600, ...panels.map(({ chart }) => chart.width));
  const height = panels.reduce((sum, { chart }) => sum + chart.height + 2 * LINE + 8, (3 + events.length) * LINE);
  const [canvas, scale] = [document.createElement("canvas"), devicePixelRatio];
  Object.assign(canvas, { width: (width + 2 * PAD) * scale, height: (height + 2 * PAD) * scale });
  const pen = canvas.getContext("2d");
  pen.fillStyle = colour("--card");
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.setTransform(scale, 0, 0, scale, PAD * scale, PAD * scale);
  pen.textBaseline = "middle";

  let y = LINE / 2;
  function write(text, x, font = "12px", ink = "--muted") {
    Object.assign(pen, { font: `${font} system-ui, sans-serif`, fillStyle: colour(ink) });
    pen.fillText(text, x, y, width - x);
    return x + pen.measureText(text).width + 12;
  }
  const after = write(first.title, 0, "bold 16px", "--text");
  if (first.simulated) write("Simulated data", after, "bold 16px", "--alarm");
  y += LINE;
  write(`${period(graphs.span.start, graphs.span.end)} ${zone()} · Meshglass`, 0);
  y += LINE + 8;
  for (const { measure, notes, group, chart } of panels) {
    write(notes, write(measure.title, 0, "bold 13px", "--text"));
    y += LINE;
    group.reduce((x, series) => {
      const { solid, dash } = strokeOf(series);
      Object.assign(pen, { strokeStyle: solid, lineWidth: 2 }).setLineDash(dash);
      pen.stroke(new Path2D(`M${x} ${y}h22`));
      return write(pathName(series), x + 28, "12px", "--text");
    }, 0);
    pen.drawImage(chart.canvas, 0, y + LINE / 2, chart.width, chart.height);
    y += chart.height + LINE + 8;
  }
  for (const mark of events) {
    write(`${period(mark.time, mark.end)}  ${KINDS[mark.kind].word}: ${mark.text}`.slice(0, width / 6), 0);
    y += LINE;
  }
  return canvas.toDataURL("image/png");
}
