// The table of what was counted in each stream.
import { element } from "../dom.js";
import { buffer, shortMs } from "../numbers.js";

export const count = (value) => value.toLocaleString("en");
const known = (value, show) => (value === null || value === undefined ? "not seen" : show(value));

const COLUMNS = {
  Ends: (one) => `${one.sender} → ${one.receiver}`,
  Delivered: (one) => buffer(one.acked_bytes),
  Segments: (one) => count(one.segments),
  Retransmitted: (one) => count(one.retransmits),
  "Out of order": (one) => known(one.reordered, count),
  "Duplicate ACKs": (one) => count(one.duplicate_acks),
  "ACKs with SACK": (one) => (one.sack_permitted === false ? "off" : count(one.sacks)),
  "Zero windows": (one) => count(one.zero_windows),
  "Largest window": (one) => known(one.largest_window_bytes, buffer),
  "Window scale": (one) => one.receiver_window_scale ?? (one.handshake_seen ? "off" : "not seen"),
  MSS: (one) => known(one.mss_bytes, String),
  "Handshake RTT": (one) => known(one.handshake_rtt_ms, shortMs),
  "Median RTT": (one) => known(one.rtt_ms?.median, shortMs),
};

export function streamTable(streams) {
  const head = element("tr", {}, ["Stream", ...Object.keys(COLUMNS)].map((name) => element("th", { scope: "col" }, name)));
  const row = (one, at) => element("tr", {}, element("th", { scope: "row" }, at + 1), Object.values(COLUMNS).map((show) => element("td", {}, show(one))));
  return element("table", { class: "list" }, element("thead", {}, head), element("tbody", {}, streams.map(row)));
}
