// Which grids share a screen of the wall, and in how many columns. No DOM.
const MOST_LINES = 33; // a larger grid is grouped to about this
const LEGIBLE_SHARE = 1 / 56; // of the wall's height, for one row

// The pitch that the most cramped of the grids would get, in the best number of columns.
export function tile(grids, { width, height }) {
  const pitch = (columns) => Math.min(...grids.map(({ sources, dests }) => Math.min(
    (width / columns - 0.04 * height) / (Math.min(dests.length, MOST_LINES) + 7) / 1.1,
    (height / Math.ceil(grids.length / columns) - 0.1 * height) / (Math.min(sources.length, MOST_LINES) + 4),
  )));
  const choices = grids.map((_, index) => ({ columns: index + 1, pitch: pitch(index + 1) }));
  return choices.reduce((best, one) => (one.pitch > best.pitch ? one : best), choices[0] ?? { columns: 1, pitch: 0 });
}

// `rotate` is 0 for one screen, a time for a grid a screen, or null for as many on each as stay legible.
export function screensOf(grids, space, rotate) {
  if (rotate === 0) return [grids];
  const screens = [];
  for (const grid of grids) {
    const last = screens.at(-1);
    if (last && rotate === null && tile([...last, grid], space).pitch >= space.height * LEGIBLE_SHARE) last.push(grid);
    else screens.push([grid]);
  }
  return screens;
}
