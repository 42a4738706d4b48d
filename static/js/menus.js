// The top bar's menus are <details>, so they open without a script. This adds the keys, and closes them.
const MENUS = "#more-sections, .user-menu";
const MOVES = { ArrowDown: (at) => at + 1, ArrowUp: (at) => Math.max(at, 0) - 1, Home: () => 0, End: () => -1 };

function closeAllBut(target) {
  for (const menu of document.querySelectorAll(MENUS)) if (!menu.contains(target)) menu.open = false;
}

for (const menu of document.querySelectorAll(MENUS)) {
  menu.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && menu.open) {
      menu.open = false;
      menu.querySelector("summary").focus();
    } else if (event.key in MOVES) {
      const items = [...menu.querySelectorAll("a, button")];
      menu.open = true;
      items.at(MOVES[event.key](items.indexOf(event.target)) % items.length).focus();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  });
}
for (const type of ["click", "focusin"]) document.addEventListener(type, ({ target }) => closeAllBut(target));
