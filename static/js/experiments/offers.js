// The levels and presets that suit the chosen hosts. These only suggest: the server's plan decides what may run.
import { buffer, rate } from "../numbers.js";
import { getJson } from "../poll.js";
import { known } from "./words.js";

const WINDOWS = [16, 17, 18, 20, 22, 24, 26, 28].map((power) => 2 ** power);
const SEGMENTS = [536, 1200, 1440, 4000, 8940];
const RATES = [10e6, 50e6, 100e6, 500e6, 900e6, 2e9, 5e9, 9e9, 20e9, 50e9];
const IP_AND_TCP_BYTES = 40;
const fetched = new Map();

const rateLevel = (bps) => rate(bps).replace(" ", "").replace("bit/s", "bps");
const least = (values) => Math.min(...values.filter(Boolean));

function host(name) {
  if (!fetched.has(name)) fetched.set(name, getJson(`/api/v1/hosts/${encodeURIComponent(name)}`).catch(() => (fetched.delete(name), null)));
  return fetched.get(name);
}

// Factor -> the levels to offer, and why there are no more.
export async function offersFor(names) {
  const hosts = (await Promise.all(names.map(host))).filter(known);
  const facts = hosts.filter((one) => one.agent && one.facts).map((one) => one.facts);
  const usable = facts.map((one) => one.congestion_usable ?? one.congestion_allowed).filter((list) => list?.length);
  const congestion = usable.length ? usable.reduce((both, list) => both.filter((name) => list.includes(name))).toSorted() : ["bbr", "cubic", "reno"];
  const window = least(facts.flatMap((one) => [one.socket_read_max_bytes, one.socket_write_max_bytes]));
  const widest = (field) => least(facts.map((one) => Math.max(0, ...one.interfaces.map((link) => link[field] ?? 0))));
  const [mtu, speed] = [widest("mtu"), widest("speed_bps")];
  const cap = least(facts.map((one) => Math.max(0, ...(one.allowances ?? []).map((rule) => rule.max_rate_bps ?? Infinity))));
  const fastest = Math.min(speed < Infinity ? speed : 1e9, cap);
  const rates = RATES.filter((bps) => bps <= fastest).slice(-5).map(rateLevel);
  const lacking = (family) => hosts.filter((one) => !one[`ipv${family}`]).map((one) => one.name);
  const mayEcn = facts.some((one) => one.permits?.includes("ecn"));
  return {
    congestion: { levels: congestion, note: usable.length ? "What these hosts let their agents choose." : "These hosts have not said which they have." },
    window: { levels: ["default", ...WINDOWS.filter((bytes) => bytes <= window).map((bytes) => buffer(bytes).replace(" ", ""))], note: window < Infinity ? `These hosts allow up to ${buffer(window)}.` : "" },
    streams: { levels: ["1", "2", "4", "8", "16"] },
    mss: { levels: ["default", ...SEGMENTS.filter((bytes) => bytes + IP_AND_TCP_BYTES <= mtu).map(String)], note: mtu < Infinity ? `The smallest MTU of these hosts is ${mtu}.` : "" },
    pacing: { levels: ["none", ...rates], note: "By the kernel, for all streams together." },
    bandwidth: { levels: ["none", ...rates], note: cap < Infinity ? `A host's policy allows up to ${rate(cap)}.` : "" },
    dscp: { levels: ["0", "scavenger", "af41", "ef"] },
    ecn: { levels: mayEcn ? ["false", "true"] : [], note: mayEcn ? "" : "No policy of these hosts has permit: [ecn]." },
    protocol: { levels: ["tcp", "udp"], note: "UDP needs a rate cap." },
    ip_version: { levels: [4, 6].filter((family) => !lacking(family).length).map(String), note: [4, 6].filter((family) => lacking(family).length).map((family) => `No IPv${family} address: ${lacking(family).join(", ")}.`).join(" ") },
  };
}

// Up to four, from the smallest to the largest.
function spread(levels) {
  return [...new Set([0, 1, 2, 3].map((step) => levels[Math.round((step * (levels.length - 1)) / 3)]))].filter(Boolean);
}
const brisk = (offers) => offers.pacing.levels.at(-2) ?? "10Mbps";

export const PRESETS = {
  "cubic against BBR": () => ({ vary: { congestion: ["cubic", "bbr"] } }),
  "Window × streams": (offers) => ({ vary: { window: spread(offers.window.levels.slice(1, 7)), streams: ["1", "2", "4", "8"] }, repeats: 6 }),
  "Paced against unpaced": (offers) => ({ vary: { pacing: ["none", offers.pacing.levels.slice(1).at(-1) ?? "10Mbps"] } }),
  "TCP against UDP": (offers) => ({ vary: { protocol: ["tcp", "udp"] }, bandwidth: offers.bandwidth.levels.length > 2 ? brisk(offers) : "10Mbps" }),
  "IPv4 against IPv6": () => ({ vary: { ip_version: ["4", "6"] } }),
};
