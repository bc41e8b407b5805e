// Reads what a unit sees from the tables. Nothing here knows about kernels or padding.
// A span is [first, last] along one axis, or null.

import { data, numbers } from "./data.js";

// The row that one digit of a unit's index picks, and the shift that goes with it: see Lookup in engine/boxes.py.
function rowOf(value, pieces) {
  const [start, , repeats, runs] = pieces.findLast(([from]) => from <= value);
  const cell = Math.floor((value - start) / repeats) % runs.at(-1)[1];
  const [from, , period, step, row] = runs.findLast(([from]) => from <= cell);
  return [row + ((cell - from) % period), Math.floor((cell - from) / period) * step];
}

// A unit's cell among the `count` of a table.
function cellOf(digits, unit) {
  let [cell, count, shift] = [0, 1, 0];
  for (const [place, inner, size, rows, pieces] of digits) {
    const [row, moved] = rowOf(Math.floor(unit[place] / inner) % size, pieces);
    cell = cell * rows + row;
    count *= rows;
    shift += moved;
  }
  return { cell, count, shift };
}

export function spanOf(entry, unit) {
  if (entry === null) return null;
  const { offset, digits } = data.tables.entries[entry];
  const { cell, count, shift } = cellOf(digits, unit);
  const [first, last] = [numbers[offset + cell], numbers[offset + count + cell]];
  return first === data.tables.empty ? null : [Math.ceil(first + shift), Math.floor(last + shift)];
}

// The shade of each stretch of the unit's field, from its first position to its last; 0 is a hole.
function shadesOf(entry, unit) {
  if (entry === null) return null;
  const { offset, digits, kinds } = data.tables.entries[entry];
  const kind = kinds[numbers[offset + cellOf(digits, unit).cell]];
  return kind ? numbers.subarray(kind[0], kind[0] + kind[1]) : null;
}

export function common(one, other) {
  const span = [Math.max(one[0], other[0]), Math.min(one[1], other[1])];
  return span[0] <= span[1] ? span : null;
}

export function hull(...spans) {
  const ends = spans.filter(Boolean).flat();
  return [Math.min(...ends), Math.max(...ends)];
}

export function laps(span, lap) {
  return (lap ? [-lap, 0, lap] : [0]).map((shift) => [span[0] + shift, span[1] + shift]);
}

// The parts of `bounds` that a span covers when its ends are carried round the borders.
function carriedRound(span, lap, bounds) {
  const pieces = [];
  for (const piece of laps(span, lap).map((each) => common(each, bounds)).filter(Boolean)) {
    if (pieces.length && piece[0] <= pieces.at(-1)[1] + 1) pieces.at(-1)[1] = piece[1];
    else pieces.push(piece);
  }
  return pieces;
}

// Along one axis. `pieces` are read; `offered` would be but for a mask; `padded` reaches into the padding.
function axisSight(box, unclipped, border, length) {
  const sight = { box, unclipped, pieces: box ? [box] : [], padded: unclipped, wraps: false, lap: border?.lap };
  if (border && box && unclipped) {
    sight.wraps = box[0] < unclipped[0] || box[1] > unclipped[1];
    const pieces = carriedRound(unclipped, border.lap, box);
    if (pieces.length && String(hull(...pieces)) === String(box)) sight.pieces = pieces;
    if (sight.wraps || border.masked) sight.padded = box;
    if (border.masked && border.lap) sight.offered = carriedRound(unclipped, border.lap, [0, length - 1]);
  }
  sight.offered ??= sight.pieces;
  sight.isMasked = String(sight.offered) !== String(sight.pieces);
  return sight;
}

// All that is drawn for a unit, for each axis.
export function sightOf(view, layer, unit) {
  const unclipped = layer.unclipped.map((entry) => spanOf(entry, unit));
  const boxes = layer.box.map((entry) => spanOf(entry, unit));
  const liesInPadding = boxes.some((span, axis) => !span && layer.unclipped[axis] !== null);
  return boxes.map((box, axis) => ({
    ...axisSight(liesInPadding ? null : box, unclipped[axis], layer.borders[axis], view.size[axis]),
    shades: shadesOf(layer.weights[axis], unit),
  }));
}
