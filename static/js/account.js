// For people who are logged in: the user menu, repeated passwords, and showing a new token.
const menu = document.querySelector(".user-menu");
document.addEventListener("click", (event) => menu?.contains(event.target) || menu?.removeAttribute("open"));
document.addEventListener("keydown", (event) => event.key === "Escape" && menu?.removeAttribute("open"));

for (const again of document.querySelectorAll("[data-repeats]")) {
  const first = again.form.elements[again.dataset.repeats];
  again.form.addEventListener("input", () => again.setCustomValidity(again.value === first.value ? "" : "The two passwords differ"));
}

document.getElementById("new-token")?.addEventListener("answered", (event) => {
  event.preventDefault();
  const { token, scopes } = event.detail;
  const wall = document.getElementById("wall-address");
  if (wall && scopes.join() === "read") wall.control.value = `${location.origin}/wall?token=${token}`;
  else wall?.remove();
  event.target.hidden = true;
  document.getElementById("made").hidden = false;
  const secret = document.getElementById("secret");
  secret.value = token;
  secret.focus();
  secret.select();
});
