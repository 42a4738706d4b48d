// Forms that write through the API: <form data-api="POST /api/v1/...">.
//
// Fields go as one JSON object. Empty ones are left out unless marked data-keep. A checkbox is true or false, or, with
// a value, an item of a list; so is an option of a multiple select. type=number gives a number.
// A form with data-confirm asks first. On success it fires "answered" with the reply as `detail`, and then, unless
// that event was cancelled, goes to data-then or reloads.
import { element } from "./dom.js";

export async function callApi(method, url, body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": document.querySelector("meta[name=csrf-token]")?.content ?? "" };
  const response = await fetch(new URL(url, location.origin), { method, headers, body: typeof body === "string" ? body : body && JSON.stringify(body), signal: AbortSignal.timeout(120000) })
    .catch(() => Promise.reject(new Error("the server does not answer")));
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `the server answered ${response.status}`);
  return answer;
}

export function fieldsOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]:enabled")) {
    const { name, type, value, checked } = field;
    if (type === "checkbox" && !field.hasAttribute("value")) body[name] = checked;
    else if (type === "checkbox") body[name] = [...(body[name] ?? []), ...(checked ? [value] : [])];
    else if (type === "select-multiple") body[name] = [...field.selectedOptions].map((option) => option.value);
    else if (type === "radio" && !checked) continue;
    else if (value !== "" || "keep" in field.dataset) body[name] = type === "number" ? Number(value) : value;
  }
  return body;
}

export function showError(form, message) {
  form.querySelector(":scope > .error")?.remove();
  if (message) form.append(element("p", { class: "error", role: "alert" }, message[0].toUpperCase() + message.slice(1)));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const route = event.submitter?.dataset.api ?? form.dataset.api;
  if (!route) return;
  event.preventDefault();
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const [method, url] = route.split(" ");
  form.ariaBusy = "true";
  showError(form, null);
  try {
    const detail = await callApi(method, url, method === "DELETE" ? undefined : fieldsOf(form));
    if (!form.dispatchEvent(new CustomEvent("answered", { detail, cancelable: true, bubbles: true }))) return;
    if (form.dataset.then) location.assign(form.dataset.then);
    else location.reload();
  } catch (error) {
    showError(form, error.message);
  } finally {
    form.ariaBusy = "false";
  }
});
