// A button marked data-copy copies the nearest command.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.closest("div").querySelector("pre");
  getSelection().selectAllChildren(text);
  // Plain HTTP has no navigator.clipboard.
  const copied = await (navigator.clipboard?.writeText(text.textContent).then(() => true, () => false) ?? document.execCommand("copy"));
  target.textContent = copied ? "Copied" : "Selected: copy it";
  setTimeout(() => (target.textContent = "Copy"), 3000);
});
