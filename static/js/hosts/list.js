import "./live.js";

const [search, problems, shown] = ["search", "problems", "shown"].map((id) => document.getElementById(id));

function filter(page) {
  const words = search.value.toLowerCase().split(/\s+/);
  const rows = [...page.querySelectorAll(".hosts tbody tr")];
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    row.hidden = (problems.checked && !("troubled" in row.dataset)) || !words.every((word) => text.includes(word));
  }
  const count = rows.filter((row) => !row.hidden).length;
  shown.textContent = count === rows.length ? "" : count ? `${count} of ${rows.length} hosts` : "No host matches. Clear the search or the filter.";
}

const query = new URLSearchParams(location.search);
search.value = query.get("q") ?? "";
problems.checked = query.has("problems");
filter(document);
document.addEventListener("fetched", ({ detail }) => filter(detail));
document.addEventListener("input", () => {
  const wanted = String(new URLSearchParams({ ...(search.value && { q: search.value }), ...(problems.checked && { problems: 1 }) }));
  history.replaceState(null, "", wanted ? `?${wanted}` : location.pathname);
  filter(document);
});
