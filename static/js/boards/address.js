// Composes a wall's address as the form changes.
import { withQuery } from "./view.js";

const form = document.getElementById("compose");
const [address, open] = [document.getElementById("address"), document.getElementById("open")];

function show() {
  const chosen = new FormData(form);
  open.href = withQuery("/wall", Object.fromEntries([...chosen.keys()].map((name) => [name, chosen.getAll(name)])));
  address.value = location.origin + open.getAttribute("href");
  history.replaceState(null, "", location.pathname + open.search);
}

const query = new URLSearchParams(location.search);
for (const control of form.elements) {
  if (control.type === "checkbox") control.checked = query.getAll(control.name).includes(control.value);
  else if (query.has(control.name)) control.value = query.get(control.name);
}
form.addEventListener("input", show);
form.addEventListener("submit", (event) => event.preventDefault());
address.addEventListener("focus", () => address.select());
show();
