// The form of a mailed report, whose options and addresses do not fit the flat body that forms.js sends.
import { callApi, fieldsOf, showError } from "../forms.js";

const form = document.getElementById("schedule");

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { to = "", ...fields } = fieldsOf(form);
  const options = Object.fromEntries([...form.querySelectorAll("[data-option]")].map((field) => [field.dataset.option, field.value]));
  try {
    await callApi(form.dataset.method, form.dataset.path, { ...fields, options, to: to.split(/[\s,]+/).filter(Boolean) });
    location.assign("/reports/mail");
  } catch (error) {
    showError(form, error.message);
  }
});
