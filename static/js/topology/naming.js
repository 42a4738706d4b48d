// Naming the chosen hop or link. The form is left alone while its choice stands, so that a refresh takes no typing.
import { byId, element, refill } from "../dom.js";
import { callApi, showError } from "../forms.js";

const form = byId("naming");
let shown = { key: null };

function placesOf(link, node) {
  if (link) return link.steps.filter(({ from, to }) => from || to);
  return node?.kind === "hop" ? node.addresses.map((address) => ({ address })) : [];
}

export function drawNaming(link, node) {
  const places = placesOf(link, node);
  (form ?? byId("naming-login")).hidden = !places.length;
  const name = (link ? link.name : Object.values(node?.names ?? {})[0]) ?? "";
  const key = JSON.stringify([link?.id, node?.id, name]);
  if (!form || key === shown.key) return;
  shown = { key, places };
  form.elements.name.value = name;
  byId("naming-what").textContent = link ? "Name of this link" : "Name of this router";
  showError(form, null);
  // That several addresses are one router is only inferred, so any of them can be left out.
  const box = ({ address }, index) => element("label", {}, element("input", { type: "checkbox", value: index, checked: "" }), ` ${address}`);
  byId("naming-places").replaceChildren(...(!link && places.length > 1 ? places.map(box) : []));
}

export function offerNaming(done) {
  form?.addEventListener("input", () => refill(byId("naming-done")));
  form?.addEventListener("submit", async (event) => {
    event.preventDefault();
    const left = new Set([...form.querySelectorAll("[type=checkbox]:not(:checked)")].map(({ value }) => Number(value)));
    const name = form.elements.name.value.trim();
    const names = shown.places.filter((_, index) => !left.has(index)).map((place) => ({ ...place, name }));
    if (!names.length) return showError(form, "tick at least one address");
    try {
      await callApi("PUT", "/api/v1/names", { names });
      showError(form, null);
      await done();
      refill(byId("naming-done"), name ? "Saved." : "Removed.");
    } catch (error) {
      showError(form, error.message);
    }
  });
  addEventListener("viewchange", () => form && refill(byId("naming-done")));
}
