// Pointer, touch and keyboard on the stack of graphs.
import { byId } from "../dom.js";
import { graphs } from "./graphs.js";
import { go, move, spanLink } from "./view.js";

const DRAG_PX = 8;
const stack = byId("graphs");
let pressedAt = null;

function zoomToSelection() {
  const ends = [graphs.anchor, graphs.cursor].sort((a, b) => a - b);
  graphs.point(null);
  go(spanLink(...ends));
}

function cancel() {
  pressedAt = null;
  graphs.point(null);
}

function on(type, handle) {
  stack.addEventListener(type, (event) => graphs.span && handle(event));
}

on("pointerdown", (event) => {
  if (event.button || event.target.closest("a")) return;
  pressedAt = event.clientX;
  graphs.point(graphs.timeAt(event.clientX));
});
on("pointermove", (event) => {
  const dragging = pressedAt !== null && Math.abs(event.clientX - pressedAt) > DRAG_PX;
  if (dragging) stack.setPointerCapture(event.pointerId);
  graphs.point(graphs.timeAt(event.clientX), dragging ? graphs.timeAt(pressedAt) : null);
});
on("pointerup", () => {
  if (pressedAt === null) return;
  if (graphs.anchor !== null) zoomToSelection();
  pressedAt = null;
});
// After a drag the click goes to the stack, which has the pointer, and so is on no graph.
on("click", (event) => {
  const panel = event.target.closest(".chart")?.parentNode;
  if (panel && graphs.cursor !== null) graphs.open(panel, event.clientY);
});
on("pointercancel", cancel);
on("pointerleave", (event) => event.pointerType === "mouse" && cancel());

const KEYS = {
  Enter: () => (graphs.anchor !== null && graphs.anchor !== graphs.cursor ? zoomToSelection() : graphs.cursor !== null && graphs.open()),
  Escape: cancel,
  "+": () => zoomIn(),
  "=": () => zoomIn(),
  "-": () => move(graphs.span, 0, 2),
  "[": () => move(graphs.span, -0.5),
  "]": () => move(graphs.span, 0.5),
};

export function zoomIn() {
  const { start, end } = graphs.span;
  const middle = graphs.cursor ?? (start + end) / 2;
  go(spanLink((start + middle) / 2, (middle + end) / 2));
}

function target(key) {
  const { start, end } = graphs.span;
  if (key === "ArrowLeft" || key === "ArrowRight") return graphs.neighbour(key === "ArrowLeft" ? -1 : 1);
  const from = graphs.cursor ?? end;
  return { Home: start, End: end, PageUp: from - (end - start) / 10, PageDown: from + (end - start) / 10 }[key];
}

on("keydown", (event) => {
  if (event.target !== stack || event.ctrlKey || event.metaKey || event.altKey) return;
  const time = target(event.key);
  if (time === undefined && !KEYS[event.key]) return;
  event.preventDefault();
  if (time === undefined) KEYS[event.key]();
  else byId("spoken").textContent = graphs.point(time, event.shiftKey ? graphs.anchor ?? graphs.cursor ?? graphs.span.end : null);
});
