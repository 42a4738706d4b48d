export const STATES = {
  critical: { letter: "c", mark: "✕", word: "Critical" },
  warning: { letter: "w", mark: "!", word: "Warning" },
  failed: { letter: "f", mark: "?", word: "Test failed" },
  stale: { letter: "s", mark: "◷", word: "Stale" },
  pending: { letter: "p", mark: "–", word: "Never measured" },
  maintenance: { letter: "m", mark: "⚙\uFE0E", word: "In maintenance" },
  ok: { letter: "o", mark: "✓", word: "OK" },
};
export const STATE_OF_LETTER = Object.fromEntries(Object.entries(STATES).map(([name, { letter }]) => [letter, name]));
export const worstFirst = (a, b) => Object.keys(STATES).indexOf(a.state) - Object.keys(STATES).indexOf(b.state);

// Children are appended as nodes or text, never parsed, so users' names cannot become markup.
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

export function mark(state) {
  return element("span", { class: `mark ${state}`, role: "img", "aria-label": STATES[state].word }, STATES[state].mark);
}

// Replacing what has not changed would drop the keyboard's focus and the reader's selection.
export function refill(parent, ...children) {
  const draft = element("div", {}, ...children);
  if (draft.innerHTML !== parent.innerHTML) parent.replaceChildren(...draft.childNodes);
}

export function pairUrl(source, dest, grid) {
  return `/pairs/${encodeURIComponent(source)}/${encodeURIComponent(dest)}?grid=${encodeURIComponent(grid)}`;
}

export const firstData = () => JSON.parse(document.getElementById("first").textContent);
export const byId = (id) => document.getElementById(id);
export const query = () => new URLSearchParams(location.search);
export const fact = (name, ...value) => element("div", {}, element("dt", {}, name), element("dd", {}, ...value));

// Each row is a list of its cells' contents. With `named`, the first is the row's heading.
export function table(headings, rows, { named = false, style = "" } = {}) {
  const cell = (content, at) => (named && !at ? element("th", { scope: "row" }, content) : element("td", {}, content));
  const head = element("thead", {}, element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text))));
  return element("table", { class: `list ${style}`.trim() }, head, element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell)))));
}
