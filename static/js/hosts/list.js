// The directory. The server does the search, so the address always says what is shown.
import { getJson } from "../poll.js";
import { Atlas } from "./atlas.js";
import { refresh } from "./live.js";

const TYPING_MS = 200;
const FAR_EVERY_MS = 300000;
const form = document.getElementById("filters");
const atlas = new Atlas(document.getElementById("atlas"));
let [timer, searched, farRead] = [null, null, 0];

async function draw(page) {
  const query = new URLSearchParams(location.search);
  const grid = query.get("grid");
  for (const key of ["grid", "page"]) query.delete(key);
  const wanted = String(query);
  const isNew = wanted !== searched;
  searched = wanted;
  atlas.showMesh(JSON.parse(page.getElementById("drawn").textContent), grid);
  if (isNew) atlas.showSearch(Boolean(wanted));
  if (!("far" in page.getElementById("map").dataset) || !(isNew || Date.now() - farRead > FAR_EVERY_MS)) return;
  farRead = Date.now();
  const far = query.has("problems") ? { hosts: [], total: 0 } : await getJson(`/api/v1/directory/map?${wanted}`).catch(() => null);
  if (wanted !== searched) return;
  if (!far) farRead = 0;
  atlas.showFar(far, isNew);
}

function search() {
  const wanted = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  history.replaceState(null, "", wanted ? `?${wanted}` : location.pathname);
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
}

document.addEventListener("input", search);
document.addEventListener("fetched", ({ detail }) => draw(detail));
form.addEventListener("submit", (event) => event.preventDefault());
draw(document);
