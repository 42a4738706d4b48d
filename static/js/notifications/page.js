import { callApi, fieldsOf, showError } from "../forms.js";

const REFRESH_MS = 5000;
const outcome = document.getElementById("outcome");
const form = document.getElementById("channel");

function settingsOf(form) {
  const fields = fieldsOf(form);
  for (const number of form.querySelectorAll("[type=number]")) fields[number.name] ??= null;
  if ("to" in fields) fields.to = fields.to.split(",").map((address) => address.trim());
  if ("labels" in fields) {
    const lines = fields.labels.split("\n").filter((line) => line.trim());
    fields.labels = Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2).map((part) => part.trim())).map(([name, value]) => [name, value ?? ""]));
  }
  return fields;
}

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  const { name } = form.dataset;
  form.ariaBusy = "true";
  try {
    await callApi(name ? "PATCH" : "POST", `/api/v1/channels${name && `/${encodeURIComponent(name)}`}`, settingsOf(form));
    location.assign("/notifications");
  } catch (error) {
    showError(form, error.message);
    form.ariaBusy = "false";
  }
});

// Made here, since the server never shows a key.
document.getElementById("generate")?.addEventListener("click", () => {
  form.elements.signing_key.value = `whsec_${btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(32))))}`;
  form.elements.signing_key.select();
});

document.addEventListener("answered", (event) => {
  const name = event.target.dataset.test;
  if (!name) return;
  event.preventDefault();
  const { sent, detail } = event.detail;
  outcome.className = sent ? "" : "error";
  outcome.textContent = `The test to ${name} was ${sent ? "sent" : "not sent"}${detail && `: ${detail}`}.`;
  refresh();
});

const shown = new Map([...document.querySelectorAll("#channels, #log")].map((part) => [part, part.innerHTML]));

async function refresh() {
  const banner = document.getElementById("offline");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_MS) });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const [part, before] of shown) {
      const fresh = page.getElementById(part.id);
      if (!fresh || fresh.innerHTML === before || part.querySelector("details[open], [aria-busy=true]")) continue;
      shown.set(part, fresh.innerHTML);
      part.replaceChildren(...fresh.childNodes);
    }
    banner.hidden = true;
  } catch (error) {
    banner.textContent = `This page is out of date: ${error.message}`;
    banner.hidden = false;
  }
  document.body.classList.toggle("offline", !banner.hidden);
}

setInterval(() => document.hidden || refresh(), REFRESH_MS);
