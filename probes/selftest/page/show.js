// Draws figures and reports. Everything goes in as text.

export const DIRECTIONS = ["download", "upload"];
export const find = (selector) => document.querySelector(selector);

const SURENESS = { sure: "Measured directly", likely: "Likely", possible: "Possible, but not certain" };
const NONE = "–";

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function scaled(value, unit) {
  if (value == null) return NONE;
  const [size, prefix] = [[1e9, "G"], [1e6, "M"], [1e3, "k"]].find(([size]) => value >= size) ?? [1, ""];
  return `${Number((value / size).toPrecision(3))} ${prefix}${unit}`;
}

export const millis = (ms) => (ms == null ? NONE : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`);
const share = (part, whole) => (part == null || !whole ? NONE : `${Number(((100 * part) / whole).toPrecision(2))}%`);
const moment = (time) => new Date(time).toLocaleString([], { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" });

export function showProgress(direction, points, length) {
  const rates = points.slice(1).map((point, i) => [point.seconds, point.seconds - points[i].seconds, point.bytes - points[i].bytes])
    .filter(([, seconds]) => seconds > 0.1).map(([at, seconds, bytes]) => [at, bytes / seconds]);
  const top = Math.max(1, ...rates.map(([, rate]) => rate));
  const last = points[points.length - 1];
  find(`#${direction} polyline`).setAttribute("points", rates.map(([at, rate]) => `${(100 * at) / length},${29 - (27 * rate) / top}`).join(" "));
  find(`#${direction} .rate`).textContent = scaled(last && (last.bytes * 8) / last.seconds, "bit/s");
}

export function clear() {
  for (const direction of DIRECTIONS) {
    showProgress(direction, [], 1);
    find(`#${direction}`).hidden = false;
    find(`#${direction} .delay`).textContent = NONE;
    find(`#${direction} .findings`).replaceChildren();
  }
  find("#rest").textContent = NONE;
  for (const part of ["#share", "#details", "#problem"]) find(part).hidden = true;
}

function finding({ confidence, summary, evidence, advice }, role) {
  return make("div", "finding",
    ...(confidence ? [make("p", "muted", `${role} · ${SURENESS[confidence]}`)] : []),
    make("h3", "", summary),
    make("p", "muted", evidence),
    make("p", "", advice));
}

const sending = (read) => (measured) => (measured.direction === "download" ? read(measured.tcp_info, measured) : NONE);
const last = (measured) => measured.samples[measured.samples.length - 1];
const FIGURES = {
  "Data": (m) => scaled(last(m).bytes, "B"),
  "Time": (m) => `${last(m).elapsed_s.toFixed(1)} s`,
  "Least round trip": (m) => millis(m.tcp_info.MinRTT / 1000),
  "Delay under load, 95th percentile": (m) => millis(m.under_load?.delay_ms?.p95),
  "Retransmitted": sending((tcp) => share(tcp.TotalRetrans, tcp.DataSegsOut)),
  "Arrived out of order": (m) => share(last(m).out_of_order, m.tcp_info.DataSegsIn),
  "Held by the receive window": sending((tcp, m) => share(tcp.RWndLimited, last(m).elapsed_s * 1e6)),
  "Held by the send buffer": sending((tcp, m) => share(tcp.SndBufLimited, last(m).elapsed_s * 1e6)),
  "Receive window at the end": (m) => scaled(last(m).window_bytes, "B"),
  "Data in a segment": (m) => `${m.tcp_info[m.direction === "download" ? "SndMSS" : "RcvMSS"]} B`,
  "Path MTU": (m) => `${m.tcp_info.PMTU} B`,
  "Congestion control": sending((_, m) => m.congestion),
  "Server's process busy": (m) => share(m.server_busy, 1),
  "Server's process stalled": (m) => share(m.server_stalled, 1),
  "Server's link": (m) => scaled(m.server_link_bps, "bit/s"),
  "Server's rate limit": (m) => (m.cap_bps ? scaled(m.cap_bps, "bit/s") : "none"),
};

function fillTable(table, transfers, rows) {
  const head = make("tr", "", ...["Figure", ...transfers.map((m) => (m.direction === "download" ? "Download" : "Upload"))].map((name) => make("th", "", name)));
  const body = rows.map(([name, read]) => make("tr", "", make("th", "", name), ...transfers.map((m) => make("td", "", read(m)))));
  table.replaceChildren(make("thead", "", head), make("tbody", "", ...body));
  table.hidden = !transfers.length;
}

function showDetails(report) {
  const facts = [["Time", moment(report.time)], ["Client", report.client], ["Server", report.server], ["Software", report.user_agent || NONE]];
  facts.push(...Object.entries(report.metadata).map(([name, value]) => ["Client says", `${name}=${value}`]));
  find("#facts").replaceChildren(...facts.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
  const transfers = DIRECTIONS.map((direction) => report[direction]?.measured).filter((m) => m?.samples.length);
  fillTable(find("#figures"), transfers, Object.entries(FIGURES));
  fillTable(find("#tcp-info"), transfers, Object.keys(transfers[0]?.tcp_info ?? {}).map((name) => [name, (m) => m.tcp_info[name]]));
  find("#details").hidden = false;
}

export function showReport(report, saved) {
  clear();
  find("#rest").textContent = millis(report.at_rest?.delay_ms?.median);
  for (const direction of DIRECTIONS) {
    const judged = report[direction];
    find(`#${direction}`).hidden = !judged;
    if (!judged) continue;
    if (judged.throughput_bps != null) {
      const points = judged.measured.samples.map(({ elapsed_s, bytes }) => ({ seconds: elapsed_s, bytes }));
      showProgress(direction, points, last(judged.measured).elapsed_s);
      find(`#${direction} .delay`).textContent = millis(judged.measured.under_load?.delay_ms?.median);
    }
    find(`#${direction} .findings`).append(finding(judged.limit, "What limited it"), ...judged.notes.map((note) => finding(note, "Also seen")));
  }
  find("#link").href = find("#link").textContent = `${location.origin}/report/${report.id}`;
  find("#json").href = `/report/${report.id}.json`;
  find("#expires").textContent = moment(report.expires);
  find("#copy").textContent = "Copy the link";
  find("#share").hidden = !saved;
  showDetails(report);
  if (!saved) showProblem("The server could not save this report, so there is no link to it.");
}

export function showSaved(report) {
  showReport(report, true);
  find("#status").textContent = `This is the report of a test from ${report.client}, ${moment(report.time)}.`;
  find("#details").open = true;
}

export function showProblem(text) {
  find("#problem").textContent = text;
  find("#problem").hidden = false;
}
