// The form of one host, test, grid or dashboard. It sends only what was changed, so the rest of the file stays as written.
import { review } from "./review.js";

function valueOf(holder) {
  if (!holder.matches(".picker")) return holder.querySelector("[name]").value.trim();
  if (holder.querySelector("[data-all]")?.checked) return "all";
  return [...holder.querySelectorAll(".choices :checked")].map((box) => box.value);
}

export function entryForm(form) {
  const { section, name } = form.dataset;
  const holders = [...form.querySelectorAll("[data-field]")];

  function showWhatApplies() {
    for (const holder of holders.filter((one) => one.dataset.when)) {
      const [, key, wanted] = holder.dataset.when.match(/^(\w+)=(.*)$/);
      holder.hidden = form.elements[key].value !== wanted;
      for (const input of holder.querySelectorAll("[name]")) input.disabled = holder.hidden;
    }
  }

  function values() {
    const given = holders.filter((holder) => !holder.hidden && holder.dataset.field !== "shape");
    return Object.fromEntries(given.map((holder) => [holder.dataset.field, valueOf(holder)]).filter(([, value]) => value.length));
  }

  showWhatApplies();
  const before = name ? values() : {};
  form.addEventListener("input", ({ target }) => {
    if (target.type !== "search") return showWhatApplies();
    for (const choice of target.closest(".picker").querySelectorAll(".choices label")) choice.hidden = !choice.textContent.toLowerCase().includes(target.value.toLowerCase());
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { name: newName = "", ...now } = values();
    const changed = Object.keys({ ...before, ...now }).filter((key) => JSON.stringify(before[key]) !== JSON.stringify(now[key]));
    const settings = Object.fromEntries(changed.map((key) => [key, now[key] ?? null]));
    const then = !name && section === "hosts" ? `/hosts/${encodeURIComponent(newName)}` : "/setup";
    review(form, { [name ? "change" : "add"]: { section, name: name ?? newName, settings } }, then);
  });
  document.getElementById("remove")?.addEventListener("click", () => review(form, { remove: { section, name } }, "/setup"));
}
