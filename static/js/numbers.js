// Numbers as the pages write them.
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const FOUR_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
// Halves go to the even side, as in the server's sentences.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });

export const short = (value) => THREE_DIGITS.format(value);
export const whole = (value) => WHOLE.format(value);
export const ms = (value) => `${FOUR_DIGITS.format(value)} ms`;
export const shortMs = (value) => `${short(value)} ms`;
export const percent = (value) => `${short(value)}%`;

function scaled(value, base, units) {
  const step = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(Math.abs(value) * 1.0005) / Math.log(base))));
  return `${short(value / base ** step)} ${units[step]}`;
}
export const rate = (bps) => scaled(bps, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"]);
export const volume = (bytes) => scaled(bytes, 1000, ["B", "kB", "MB", "GB", "TB", "PB"]);
export const buffer = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);
