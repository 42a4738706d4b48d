// Leaving a note at a time on the graphs.
import { byId } from "../dom.js";
import { callApi, showError } from "../forms.js";
import { fromField, toField } from "./format.js";
import { openedAt } from "./point.js";
import { api, zone } from "./view.js";

// `usualTime` is where a note goes unless a point is open; `changed` is called after one is added or removed.
export function offerNotes(usualTime, changed) {
  const form = byId("note-form");
  if (!form) return;
  for (const button of document.querySelectorAll("[data-add-note]")) {
    button.addEventListener("click", () => {
      form.elements.time.value = toField(openedAt() || usualTime());
      byId("note-zone").textContent = zone();
      byId("note-dialog").showModal();
    });
  }
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    try {
      await callApi("POST", api("/notes"), { text: form.elements.text.value, time: new Date(fromField(form.elements.time.value)).toISOString() });
      form.reset();
      showError(form, null);
      byId("note-dialog").close();
      byId("point-dialog").close();
      changed();
    } catch (error) {
      showError(form, error.message);
    } finally {
      form.ariaBusy = "false";
    }
  });
  byId("events").addEventListener("answered", (event) => {
    event.preventDefault();
    changed();
  });
}
