// Moving about the map by pointer and keyboard. The plain wheel is left to the page.
const STEP = 1.6;
const PAN_PX = 80;
const SLIP_PX = 4;
const FACTORS = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 0 };
const WAYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export function steer(map, buttons) {
  const { box } = map;
  let [last, dragged] = [null, false];
  const fromMiddle = ({ clientX, clientY }) => {
    const { left, top, width, height } = box.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  };
  buttons.addEventListener("click", ({ target }) => target.value in FACTORS && map.zoom(FACTORS[target.value]));
  box.addEventListener("dblclick", (event) => map.zoom(STEP ** 2, fromMiddle(event)));
  box.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    map.zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), fromMiddle(event));
  }, { passive: false });
  box.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in FACTORS || event.key in WAYS)) return;
    event.preventDefault();
    if (event.key in FACTORS) map.zoom(FACTORS[event.key]);
    else map.pan(...WAYS[event.key].map((way) => way * PAN_PX));
  });
  box.addEventListener("dragstart", (event) => event.preventDefault());
  box.addEventListener("pointerdown", (event) => ([last, dragged] = [event.isPrimary && !event.button ? event : null, false]));
  addEventListener("pointermove", (event) => {
    if (event.pointerId !== last?.pointerId) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!dragged && Math.hypot(dx, dy) < SLIP_PX) return;
    [last, dragged] = [event, true];
    map.pan(dx, dy);
  });
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (last = null));
  // A drag that ends on a link does not choose it.
  box.addEventListener("click", (event) => dragged && event.detail && event.preventDefault(), { capture: true });
}
