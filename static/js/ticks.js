// Where a time axis has its labels. luxon is a global, from static/vendor.
const STEPS = { second: [5, 15, 30], minute: [1, 2, 5, 10, 15, 30], hour: [1, 2, 3, 6, 12], day: [1, 2, 4], week: [1, 2], month: [1, 2, 3, 6], year: [1, 2, 5, 50] };
const WITHIN = { second: "minute", minute: "hour", hour: "day", day: "day", week: "week", month: "year", year: "year" };
const LABELS = { second: "HH:mm:ss", minute: "HH:mm", hour: "HH:mm", day: "d MMM", week: "d MMM", month: "MMM yyyy", year: "yyyy" };

// Round times of that zone.
export function timeTicks(start, end, most, zone) {
  const steps = Object.entries(STEPS).flatMap(([unit, counts]) => counts.map((count) => [unit, count]));
  const [unit, count] = steps.find(([name, n]) => (end - start) / luxon.Duration.fromObject({ [name]: n }).toMillis() <= most) ?? steps.at(-1);
  const ticks = [];
  for (let time = luxon.DateTime.fromMillis(+start, { zone, locale: "en" }).startOf(WITHIN[unit]); time <= end; time = time.plus({ [unit]: count })) {
    const midnight = LABELS[unit] === "HH:mm" && !time.hour && !time.minute;
    if (time >= start && time <= end) ticks.push({ value: +time, label: time.toFormat(midnight ? "d MMM" : LABELS[unit]) });
  }
  return ticks;
}
