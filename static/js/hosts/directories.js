// Importing a file, whose text is the whole body of the request.
import { callApi, showError } from "../forms.js";

const form = document.getElementById("import");

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [file] = form.elements.file.files;
  const name = form.elements.title.value.trim() || file.name.replace(/(?<=.)\.\w+$/, "");
  form.ariaBusy = "true";
  showError(form, null);
  try {
    if (name.includes("/")) throw new Error("a name cannot hold a /");
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding = { 255: "utf-16le", 254: "utf-16be" }[bytes[0]] ?? "utf-8";
    await callApi("PUT", `/api/v1/directory/sources/${encodeURIComponent(name)}`, new TextDecoder(encoding).decode(bytes));
    location.reload();
  } catch (error) {
    showError(form, error.message);
  } finally {
    form.ariaBusy = "false";
  }
});
