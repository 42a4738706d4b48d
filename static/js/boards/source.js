// Where the boards' data comes from, and following the server to a new release.
import { firstData } from "../dom.js";
import { withQuery } from "./view.js";

const SETTLED_MS = 30000;
const loaded = Date.now();
let reloading = false;

export const first = firstData();
export const dataUrl = (path, values) => withQuery(`/api/v1/wall${path}`, { ...first.choice, ...values });
export const dataUrls = (at) => [dataUrl("", { at }), dataUrl("/news", { at })];

// A reload into an error page would never recover, so everything is fetched first. That also renews cached scripts.
export async function followRelease({ release }) {
  if (release === first.news.release || reloading || Date.now() - loaded < SETTLED_MS) return;
  reloading = true;
  const renew = (url) => fetch(url, { cache: "reload", signal: AbortSignal.timeout(SETTLED_MS) }).then(async (answer) => (await answer.blob(), answer.ok), () => false);
  const assets = performance.getEntriesByType("resource").map(({ name }) => new URL(name).pathname).filter((path) => path.startsWith("/static/"));
  await Promise.all([...new Set(assets)].map((path) => renew(location.origin + path)));
  if (await renew(location.origin + location.pathname + location.search)) location.reload();
  reloading = false;
}
