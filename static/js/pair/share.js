// The range as a fixed link, as files, and as text for a ticket.
import { byId, element } from "../dom.js";
import { graphs } from "./graphs.js";
import { pictureOf } from "./picture.js";
import { FAMILIES, NO_RANGE, api, family, first, iso, link } from "./view.js";

const fixedRange = () => ({ start: iso(graphs.span.start - 500), end: iso(graphs.span.end + 499) });

async function fetched(url) {
  const response = await fetch(url).catch(() => Promise.reject(new Error("the server does not answer")));
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? `the server answered ${response.status}`);
}

async function saving(name, work) {
  byId("share-status").textContent = "Working…";
  try {
    const href = await work();
    element("a", { href, download: `${first.source}-${first.dest}${first.simulated ? "-simulated" : ""}-${name}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    byId("share-status").textContent = "";
  } catch (error) {
    byId("share-status").textContent = `Could not export: ${error.message}.`;
  }
}

const file = (path, parameters) => async () => URL.createObjectURL(await (await fetched(api(path, { ...fixedRange(), ...parameters }))).blob());
const FILES = {
  "points.csv": file("/export", { what: "points" }),
  "results.csv": file("/export", { what: "results" }),
  "graphs.json": file("", {}),
  "graphs.png": () => pictureOf(graphs),
};

async function copy(field) {
  field.select();
  // Pages served over plain HTTP have no clipboard object.
  const copied = navigator.clipboard ? await navigator.clipboard.writeText(field.value).then(() => true, () => false) : document.execCommand("copy");
  byId("share-status").textContent = copied ? "Copied." : "Selected. Copy it with the keyboard or the menu.";
}

byId("share").addEventListener("click", async () => {
  if (!graphs.span) return;
  byId("share-link").value = new URL(link({ ...NO_RANGE, ...fixedRange(), ip: FAMILIES.length > 1 ? family() : null }), location.href);
  byId("share-summary").value = byId("share-status").textContent = "";
  byId("share-dialog").showModal();
  const summary = fetched(api("/export", { ...fixedRange(), what: "summary" })).then((response) => response.text());
  byId("share-summary").value = await summary.catch((error) => `Could not write the summary: ${error.message}.`);
});

byId("share-dialog").addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.copy) copy(byId(dataset.copy));
  if (dataset.save) saving(dataset.save, FILES[dataset.save]);
});
