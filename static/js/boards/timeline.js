// The time slider and its date field, and the band that says that a page is not live.
import { element, refill } from "../dom.js";
import { getJson } from "../poll.js";
import { lasting, moment } from "../time.js";
import { dataUrl } from "./source.js";
import { isoTime } from "./view.js";

const MINUTE_MS = 60000;
const SPANS = { "1h": 60, "1d": 1440, "7d": 7 * 1440, "30d": 30 * 1440, "1y": 365 * 1440 }; // in minutes
const MOST_STEPS = 1440;

const [slider, field, spanChoice, marks, band, live] = ["slider", "moment", "span", "marks", "replay", "live"].map((id) => document.getElementById(id));
const title = document.title;

export class Timeline {
  #dragging = false;
  #marked;

  // go(changes, replace) puts them in the address.
  constructor(go) {
    slider.addEventListener("input", () => {
      const back = -slider.valueAsNumber;
      go({ at: back ? isoTime(this.end - back * MINUTE_MS) : "" }, this.#dragging);
      this.#dragging = true;
    });
    for (const type of ["pointerup", "pointercancel", "blur"]) slider.addEventListener(type, () => (this.#dragging = false));
    field.addEventListener("change", () => {
      if (field.validity.valid) go({ at: field.value && isoTime(field.valueAsNumber) });
    });
    spanChoice.addEventListener("change", () => go({ span: spanChoice.value }));
    for (const button of [live, band.querySelector("button")]) button.addEventListener("click", () => go({ at: "" }));
  }

  // `at` is the moment that the page really shows, in Unix time; `now` is by the server's clock.
  draw(view, at, now) {
    document.body.classList.toggle("replaying", Boolean(at));
    document.title = at ? `Replay · ${title}` : title;
    band.hidden = !at;
    live.ariaPressed = !at;
    const when = at && `${isoTime(1000 * at).slice(0, 19).replace("T", " ").replace(/:00$/, "")} UTC`;
    if (at) refill(band.querySelector("span"), `${when}, ${lasting(1000 * at, 1000 * now)} ago`);
    slider.ariaValueText = when || "Live";
    field.max = isoTime(1000 * now).slice(0, 16);
    if (document.activeElement !== field) field.value = at ? isoTime(1000 * at).slice(0, 16) : "";
    if (this.#dragging) return;

    this.end = Math.ceil((1000 * now) / MINUTE_MS) * MINUTE_MS;
    const back = at ? Math.max(1, (this.end - 1000 * at) / MINUTE_MS) : 0;
    const least = SPANS[view.span] ?? SPANS["1d"];
    const span = Object.keys(SPANS).find((name) => SPANS[name] >= Math.max(back, least)) ?? "1y";
    spanChoice.value = span;
    Object.assign(slider, { min: -SPANS[span], step: Math.ceil(SPANS[span] / MOST_STEPS) });
    slider.value = -back;
    this.#mark(SPANS[span] * MINUTE_MS);
  }

  async #mark(length) {
    const [start, end] = [this.end - length, this.end];
    const url = dataUrl("/marks", { start: isoTime(start), end: isoTime(end) });
    if (url === this.#marked) return;
    this.#marked = url;
    const incidents = await getJson(url).catch(() => []);
    if (url !== this.#marked) return;
    const share = (time) => 100 * Math.max(0, Math.min(1, (new Date(time) - start) / length));
    marks.replaceChildren(...incidents.reverse().map(({ opened, closed, severity, summary }) => {
      const bar = element("span", { class: severity === "unknown" ? "failed" : severity, title: `${moment(opened)}: ${summary}` });
      Object.assign(bar.style, { left: `${share(opened)}%`, width: `${share(closed ?? end) - share(opened)}%` });
      return bar;
    }));
  }
}
