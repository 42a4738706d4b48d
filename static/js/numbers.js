// Numbers as the pages write them.
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const FOUR_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const short = (value) => THREE_DIGITS.format(value);
export const whole = (value) => WHOLE.format(value);
export const ms = (value) => `${FOUR_DIGITS.format(value)} ms`;
export const percent = (value) => `${short(value)}%`;
export function rate(bps) {
  const [size, unit] = bps >= 1e9 ? [1e9, "G"] : bps >= 1e6 || !bps ? [1e6, "M"] : [1e3, "k"];
  return `${short(bps / size)} ${unit}bit/s`;
}
export function bytes(size) {
  const power = Math.max(0, Math.min(5, Math.floor(Math.log10(size * 1.0005 || 1) / 3)));
  return `${short(size / 1000 ** power)} ${["", "k", "M", "G", "T", "P"][power]}B`;
}
