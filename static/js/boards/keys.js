// A grid is one tab stop, and the arrow keys move within it.
const MOVES = { ArrowLeft: [0, -1, 1], ArrowRight: [0, 1, 1], ArrowUp: [-1, 0, 1], ArrowDown: [1, 0, 1], Home: [0, -1, Infinity], End: [0, 1, Infinity], PageUp: [-1, 0, 10], PageDown: [1, 0, 10] };

// `links` is by row and then column, with holes where nothing is tested. Returns the link that a key leads to.
export function linkAfter(links, { row, column }, key) {
  if (!(key in MOVES)) return null;
  let [down, right, steps] = MOVES[key];
  let found = links[row][column];
  for (row += down, column += right; steps && links[row] && column in links[row]; row += down, column += right) {
    if (links[row][column]) [found, steps] = [links[row][column], steps - 1];
  }
  return found;
}
