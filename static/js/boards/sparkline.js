// A cell's recent results in a few pixels, with its limits where they are near.
const [WIDTH, HEIGHT, PAD] = [320, 52, 4];
const LATE_SHARE = 1.75;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function sparkline({ points, lines, start, end, step_s: step }) {
  const values = points.map(([, value]) => value).filter((value) => value !== null);
  const low = Math.min(0, ...values);
  const limits = Object.entries(lines).filter(([, limit]) => limit >= low && limit <= 2 * Math.max(0, ...values));
  const high = Math.max(...values, ...limits.map(([, limit]) => limit));
  const x = (time) => (PAD + ((WIDTH - 2 * PAD) * (time - start)) / (end - start)).toFixed(1);
  const y = (value) => (HEIGHT - PAD - ((HEIGHT - 2 * PAD) * (value - low)) / (high - low || 1)).toFixed(1);
  // The line breaks at a gap or a failure. "h0" leaves a dot where a result stands alone.
  const line = points.map(([time, value], index) => {
    const [before, was = null] = points[index - 1] ?? [];
    return value === null ? "" : `${was !== null && time - before <= LATE_SHARE * step ? "L" : "M"}${x(time)} ${y(value)}h0`;
  });
  return shape(
    "svg",
    { class: "sparkline", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-hidden": true },
    ...limits.map(([level, limit]) => shape("path", { class: `limit ${level}`, d: `M0 ${y(limit)}H${WIDTH}` })),
    shape("path", { class: "failed", d: points.filter(([, value]) => value === null).map(([time]) => `M${x(time)} ${HEIGHT - 1}v-6`).join("") }),
    shape("path", { class: "line", d: line.join("") }),
  );
}
