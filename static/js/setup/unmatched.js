import { fieldsOf } from "../forms.js";
import { review } from "./review.js";

for (const form of document.querySelectorAll("form.offer")) {
  form.addEventListener("submit", (event) => {
    if (event.submitter?.dataset.api) {
      if (!confirm("Discard these results for good?")) {
        event.preventDefault();
        event.stopPropagation();
      }
      return;
    }
    event.preventDefault();
    const named = [...form.querySelectorAll("[data-address]")].filter((input) => input.value.trim());
    const same_as = Object.fromEntries(named.map((input) => [input.dataset.address, input.value]));
    review(form, { ...fieldsOf(form), same_as, through: Number(form.dataset.through) }, "/unmatched");
  });
}
