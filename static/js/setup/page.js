import { entryForm } from "./entry.js";
import { review } from "./review.js";

const [entry, file, restore] = ["entry", "file", "restore"].map((id) => document.getElementById(id));

if (entry) entryForm(entry);
if (file) {
  const { text } = file.elements;
  file.addEventListener("submit", (event) => {
    event.preventDefault();
    review(file, { text: text.value }, "/setup");
  });
  addEventListener("beforeunload", (event) => {
    if (text.value !== text.defaultValue && !("saved" in file.dataset)) event.preventDefault();
  });
}
restore?.addEventListener("submit", (event) => {
  event.preventDefault();
  review(restore, { restore: Number(restore.dataset.revision) }, "/setup/history");
});
