// The table of what was counted in each stream.
import { element } from "../dom.js";

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
export const count = (value) => value.toLocaleString("en");
const known = (value, show) => (value === null || value === undefined ? "not seen" : show(value));
const ms = (value) => `${THREE_DIGITS.format(value)} ms`;
const size = (bytes) => (bytes < 2 ** 20 ? `${THREE_DIGITS.format(bytes / 2 ** 10)} KiB` : `${THREE_DIGITS.format(bytes / 2 ** 20)} MiB`);

const COLUMNS = {
  Ends: (one) => `${one.sender} → ${one.receiver}`,
  Delivered: (one) => size(one.acked_bytes),
  Segments: (one) => count(one.segments),
  Retransmitted: (one) => count(one.retransmits),
  "Out of order": (one) => known(one.reordered, count),
  "Duplicate ACKs": (one) => count(one.duplicate_acks),
  "ACKs with SACK": (one) => (one.sack_permitted === false ? "off" : count(one.sacks)),
  "Zero windows": (one) => count(one.zero_windows),
  "Largest window": (one) => known(one.largest_window_bytes, size),
  "Window scale": (one) => one.receiver_window_scale ?? (one.handshake_seen ? "off" : "not seen"),
  MSS: (one) => known(one.mss_bytes, String),
  "Handshake RTT": (one) => known(one.handshake_rtt_ms, ms),
  "Median RTT": (one) => known(one.rtt_ms?.median, ms),
};

export function streamTable(streams) {
  const head = element("tr", {}, ["Stream", ...Object.keys(COLUMNS)].map((name) => element("th", { scope: "col" }, name)));
  const row = (one, at) => element("tr", {}, element("th", { scope: "row" }, at + 1), Object.values(COLUMNS).map((show) => element("td", {}, show(one))));
  return element("table", { class: "list" }, element("thead", {}, head), element("tbody", {}, streams.map(row)));
}
