// The wall's incident list. Nobody scrolls a wall, so what does not fit is counted, and takes its turn.
import { element, refill } from "../dom.js";
import { incidentRow, mostUrgentFirst, severityMark, span } from "../incidents/list.js";
import { plural } from "../time.js";
import { FRESH_MS } from "./data.js";

const TURN_MS = 12000;

export class WallIncidents {
  #first = 0;
  #fitted = 0;
  #turned = Date.now();

  constructor(node) {
    this.heading = element("h2");
    this.list = element("ul", { class: "incidents" });
    this.rest = element("p", { class: "rest" });
    this.over = element("div", { class: "over" });
    node.append(this.heading, this.list, this.rest, this.over);
  }

  #drawResolved({ resolved, resolved_total: total }, most) {
    const row = (one) => element("li", {}, severityMark(one), element("div", {}, element("a", { href: one.page }, one.summary), element("div", { class: "muted" }, span(one))));
    const listed = resolved.slice(0, most);
    this.over.hidden = !total;
    refill(
      this.over,
      element("h3", {}, `${total} resolved in the last 12 h`, listed.length && listed.length < total ? element("span", { class: "muted" }, ` · the last ${listed.length}`) : null),
      element("ul", { class: "incidents" }, listed.map(row)),
    );
  }

  draw(news) {
    const { total, now } = news;
    const incidents = news.incidents.toSorted(mostUrgentFirst);
    if (Date.now() - this.#turned > TURN_MS) [this.#first, this.#turned] = [this.#first + this.#fitted, Date.now()];
    if (this.#first >= incidents.length) this.#first = 0;
    const rows = incidents.slice(this.#first).map((incident) => {
      const row = incidentRow(incident);
      if (1000 * now - new Date(incident.opened) < FRESH_MS) row.querySelector(".facts").append(element("span", { class: "badge new" }, "New"));
      return row;
    });
    refill(this.heading, element("a", { href: "/incidents" }, total ? plural(total, "open incident") : "No open incidents"), news.elsewhere ? element("div", { class: "muted" }, `and ${news.elsewhere} on other grids`) : null);
    refill(this.list, rows);

    const overflows = () => this.list.scrollHeight > this.list.clientHeight + 1;
    const whole = !this.#first && total === rows.length;
    this.rest.hidden = true;
    for (let most = whole ? news.resolved.length : 0; most >= 0; most--) {
      this.#drawResolved(news, most);
      if (!overflows()) break;
    }
    if (!whole || overflows()) {
      this.rest.hidden = false;
      this.rest.textContent = `${total} of ${total}`;
      while (overflows() && this.list.children.length > 1) this.list.lastChild.remove();
    }
    this.#fitted = this.list.children.length;
    this.rest.textContent = `Showing ${this.#first + 1} to ${this.#first + this.#fitted} of ${total}`;
  }
}
