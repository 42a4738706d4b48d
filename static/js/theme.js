// Light or dark. A classic script, so that it runs before the first paint.
(() => {
  const root = document.documentElement.classList;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const announce = () => document.dispatchEvent(new Event("themechange"));
  const stored = (work) => {
    try {
      return work(localStorage);
    } catch {
      return null; // storage may be blocked
    }
  };

  // A page that sets its own theme, as the wall does, keeps it.
  const chosen = stored((storage) => storage.getItem("theme"));
  if (!root.contains("dark") && !root.contains("light") && ["dark", "light"].includes(chosen)) root.add(chosen);

  system.addEventListener("change", announce);
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const wanted = root.contains("dark") || (system.matches && !root.contains("light")) ? "light" : "dark";
    const followsSystem = system.matches === (wanted === "dark");
    root.remove("dark", "light");
    if (!followsSystem) root.add(wanted);
    stored((storage) => (followsSystem ? storage.removeItem("theme") : storage.setItem("theme", wanted)));
    announce();
  });
})();
