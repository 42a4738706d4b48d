// Which names fit on the map, and where. The more important are placed first, and none covers another.
const HEIGHT = 13;
const GAP = 10;
const LONGEST = 28;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
const widths = new Map();
const widthOf = (text) => widths.get(text) ?? widths.set(text, ruler.measureText(text).width).get(text);

export const shortened = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST - 1)}…` : text);
export const square = ([x, y], half) => ({ left: x - half, right: x + half, top: y - half, bottom: y + half });
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function boxAt([x, y], angle, width, gap) {
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const lean = (part) => Math.max(-1, Math.min(1, 2 * part));
  const [middleX, middleY] = [x + gap * cos + (lean(cos) * width) / 2, y + gap * sin + (lean(sin) * HEIGHT) / 2];
  return { left: middleX - width / 2, right: middleX + width / 2, top: middleY - HEIGHT / 2, bottom: middleY + HEIGHT / 2 };
}

// The middle of the widest gap between a node's links.
export function openSide(angles) {
  const sorted = angles.toSorted((a, b) => a - b);
  const gaps = sorted.map((angle, i) => [(sorted[i + 1] ?? sorted[0] + 2 * Math.PI) - angle, angle]);
  const [size, from] = gaps.reduce((a, b) => (b[0] > a[0] ? b : a), [0, 0]);
  return from + size / 2;
}

// Each of `wanted` is {text, point, angle, scale, firm}. None covers the `lanes` of suspects. If nothing else will
// do, any may cover other `lines`, and a firm one `dots`.
export function placeLabels(wanted, { lanes, dots, lines }, { width, height }) {
  const taken = [...lanes];
  const covers = (box, things) => things.some((other) => overlap(box, other));
  return wanted.flatMap((label) => {
    const length = widthOf(label.text) * label.scale;
    const boxes = [GAP, ...(label.firm ? [2 * GAP] : [])]
      .flatMap((gap) => [0, 1, -1, 2, -2, 3, -3, 4].map((turn) => boxAt(label.point, label.angle + (turn * Math.PI) / 4, length, gap)))
      .filter((box) => box.left > 0 && box.top > 0 && box.right < width && box.bottom < height && !covers(box, taken));
    const clear = boxes.filter((one) => !covers(one, dots));
    const box = clear.find((one) => !covers(one, lines)) ?? clear[0] ?? (label.firm && boxes[0]);
    if (!box) return [];
    taken.push({ ...box, left: box.left - 3, right: box.right + 3 });
    return { ...label, x: (box.left + box.right) / 2, y: (box.top + box.bottom) / 2 };
  });
}
