// A far host's page. The likeliest test is reviewed at once, so that Apply is the second click.
import { element, firstData } from "../dom.js";
import { review } from "../setup/review.js";
import "./copy.js";

const form = document.getElementById("offers");

async function reviewChosen(event) {
  const { offer, start } = form.elements;
  const { edit, sources } = firstData().offers[offer.value];
  const { name, settings } = edit.add ?? edit.change;
  if (event?.target !== start) start.replaceChildren(...sources.map((source) => element("option", { value: source }, source)));
  document.getElementById("start").hidden = !settings.new_test;
  if (settings.new_test) settings.new_test_from = [start.value];
  await review(form, edit, `/hosts/${encodeURIComponent(name)}`);
  document.getElementById("add").scrollIntoView();
}

form?.addEventListener("change", reviewChosen);
if (location.hash === "#add" && form?.elements.offer.value) reviewChosen();
else form?.querySelector(":checked")?.removeAttribute("checked");
