// Figures of one unit as text. Times are written as in graph/text.py.

function duration(positions, clock) {
  const seconds = positions / clock.rate;
  return seconds >= 1 ? `${+seconds.toFixed(4)} s` : `${+(1000 * seconds).toPrecision(4)} ms`;
}

export function amount(positions, clock) {
  return positions.toLocaleString("en") + (clock ? ` (${duration(positions, clock)})` : "");
}

function axisText(view, axis, pieces) {
  const times = ([first, last]) => ` (${duration(first, view.clock)} to ${duration(last + 1, view.clock)})`;
  const spans = pieces.map((span) => `${span[0]} to ${span[1]}${view.clock?.at === axis ? times(span) : ""}`);
  return `${view.axes[axis]} ${spans.join(" and ")}`;
}

export function readingOf(view, sight) {
  const spans = sight.flatMap(({ pieces }, axis) => (pieces.length ? [axisText(view, axis, pieces)] : []));
  if (!spans.length) return "has no local dependence on the input";
  const remarks = [];
  if (sight.some((each) => each.wraps)) remarks.push("it wraps around the border");
  if (sight.some((each) => each.isMasked)) remarks.push("a mask closes the rest of its field");
  return [`sees ${spans.join(", ")}`, ...remarks].join("; ");
}
