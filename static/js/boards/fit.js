// The sizes at which a matrix fills its space.
const SLANT = Math.PI / 4;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 100px ${getComputedStyle(document.body).fontFamily}`;
const em = ({ label }) => ruler.measureText(label).width / 100;

// With `fills`, nothing may overflow, since nobody scrolls a wall. Otherwise cells keep a size that can be pressed.
export function fit({ rows, columns }, { width, height, fills }, split) {
  const gap = Math.max(rows.length, columns.length) > 16 ? (width > 900 && height > 700 ? 2 : 1) : 3;
  const label = clamp(Math.min(height / (rows.length + 4) / 1.22, width / (columns.length + 7) / 1.35, width / 26), fills ? 8 : 11, fills ? innerHeight / 32 : 15);
  const side = Math.ceil(clamp((Math.max(...rows.map(em)) + 0.6) * label, 3.6 * label, width / 4));
  const across = (spare) => Math.floor(clamp((width - side - spare - 2 * gap) / columns.length - gap, fills ? 4 : 18, fills ? innerHeight / 2.5 : 190));
  const lengths = columns.map((line) => (em(line) + 0.5) * label);
  const wanted = Math.max(...lengths);
  const slanted = wanted > across(0) && across(0) < 7 * label;
  const reach = Math.min(wanted, fills ? height / 5 : 11 * label, width / 4);
  const beyond = (length, index) => Math.min(length, reach) * Math.cos(SLANT) + label / 2 - (columns.length - index - 0.5) * across(reach);
  const overhang = slanted ? Math.ceil(Math.max(0, ...lengths.map(beyond))) : 0;
  const head = Math.ceil(Math.max(2.2 * label, slanted ? reach * Math.sin(SLANT) + label : 0));
  const cellWidth = across(overhang);
  const cellHeight = Math.floor(clamp((height - head - 2 * gap) / rows.length - gap, fills ? 4 : split ? 26 : 17, Math.min(cellWidth * (split ? 1.5 : 1.1), fills ? innerHeight / 2.5 : 84)));
  const part = split ? cellHeight / 2 : cellHeight;
  const roomy = cellWidth >= 74 && part >= (split ? 18 : 26);
  const named = roomy && part >= 40 && cellWidth >= 110;
  const mark = roomy ? clamp(Math.min(part / (named ? 3.3 : 1.8), cellWidth / 8.8), 10, innerHeight / 24) : Math.min(part * 0.78, cellWidth * 0.7);
  return { sizes: { gap, label, side, head, reach, overhang, mark, width: cellWidth, height: cellHeight }, slanted, roomy, named };
}
