// One interface: its state now, and its traffic, errors and discards over time.
import { withQuery } from "../boards/view.js";
import { colour, faded } from "../colours.js";
import { byId, element, fact, firstData, mark, refill } from "../dom.js";
import { rate, whole } from "../numbers.js";
import { poll } from "../poll.js";
import { lasting } from "../time.js";
import { drawRanges, line, overTime, rangeQuery, series } from "./graph.js";

const REFRESH_MS = 10000;
const WAYS = { in: ["In", "--forward", []], out: ["Out", "--back", [6, 3]] };
const url = (more) => withQuery(`/api/v1/interfaces/${firstData().id}`, { ...rangeQuery(), ...more });
let answer = null;

function drawFacts({ interface: one, index, has_flows: hasFlows }) {
  const limits = ({ warning, critical }) => [warning, critical].map((limit) => (limit === null ? "none" : `${limit}%`)).join(" and ");
  const flows = (way, key) => element("a", { href: withQuery("/flows", { router: one.router, interface: `${key}/${index}`, ...rangeQuery() }) }, way);
  refill(
    byId("facts"),
    fact("Now", mark(one.state), one.reason),
    fact("Speed", one.speed_bps ? rate(one.speed_bps) : "Not known"),
    one.addresses.length ? fact("Addresses", one.addresses.join(", ")) : null,
    Object.entries(one.limits).map(([name, pair]) => fact(`Limits for ${name}`, limits(pair))),
    hasFlows ? fact("Top talkers", flows("In", "entering"), flows("Out", "leaving")) : null,
  );
}

function draw() {
  const { points, step_s: stepS, interface: { speed_bps: speed } } = answer;
  const of = (key) => series(points, stepS, (point) => point[key]);
  const each = (make) => Object.entries(WAYS).flatMap(([way, [name, variable, borderDash]]) => make(way, name, colour(variable), borderDash));
  const joined = points.some((point) => point.in_peak_bps > 1.001 * point.in_bps || point.out_peak_bps > 1.001 * point.out_bps);
  const rates = each((way, name, solid, borderDash) => [line(name, of(`${way}_bps`), solid, { borderDash }), ...(joined ? [line(`${name}, busiest poll`, of(`${way}_peak_bps`), faded(solid, 0.4), { borderWidth: 1 })] : [])]);
  const isNearSpeed = speed && points.some((point) => Math.max(point.in_peak_bps, point.out_peak_bps) > speed / 3);
  if (isNearSpeed) rates.push(line("Speed", series(points, stepS, () => speed), colour("--edge"), { borderWidth: 1, borderDash: [2, 3] }));
  overTime(byId("traffic"), answer, rates, rate, { suggestedMax: 1000 });
  for (const what of ["errors", "discards"]) overTime(byId(what), answer, each((way, name, solid, borderDash) => line(name, of(`${way}_${what}`), solid, { borderDash })), whole, { suggestedMax: 5 });
  byId("step").textContent = points.length ? `A point is ${lasting(0, 1000 * stepS)}. A break is time that was not counted. Times are UTC.` : "Nothing was counted in this range.";
  drawFacts(answer);
}

drawRanges(byId("ranges"));
byId("csv").href = url({ format: "csv" });
document.addEventListener("themechange", () => answer && draw());
poll(url, (fresh) => ((answer = fresh), draw()), { everyMs: REFRESH_MS });
