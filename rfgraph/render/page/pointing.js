// Between units and places in the input. A point has a position for each axis, or null where any will do.

import { clamp } from "./dom.js";
import { spanOf } from "./lookup.js";

const SAMPLES = 4096;

function ownsDimension(layer, axis) {
  const place = layer.lying[axis];
  return place !== null && layer.lying.filter((other) => other === place).length === 1;
}

export function headOf(layer, unit) {
  return layer.heads?.find((head) => unit[0] <= head.last);
}

// Where to draw a unit: on a timeline at its "now", and otherwise at its field's centre. After upsampling,
// neighbours share a field, so they are spread evenly instead.
export function placeOf(layer, unit, axis) {
  const stride = layer.stride?.[axis];
  if (layer.hasNow) return (unit[layer.lying[0]] + 0.5) * stride;
  const even = stride && ownsDimension(layer, axis);
  const middle = layer.units.map((length) => Math.floor(length / 2));
  const span = spanOf(layer.unclipped[axis], even ? middle : unit);
  if (!span) return null;
  const centre = (span[0] + span[1] + 1) / 2;
  return even ? centre + (unit[layer.lying[axis]] - middle[layer.lying[axis]]) * stride : centre;
}

// A map may have millions of units. So take the best of a sample, then close in by ever shorter jumps. Neighbours lie
// `steps` apart: 1 and 80 in a flattened map of 80x80.
function closestIndex({ first, last, steps }, distance) {
  let [best, least] = [first, Infinity];
  const improves = (index) => {
    const far = distance(index);
    if (far >= least) return false;
    [best, least] = [index, far];
    return true;
  };
  const spacing = Math.ceil((last - first + 1) / SAMPLES);
  for (let index = first; index <= last; index += spacing) improves(index);
  for (let moved = spacing > 1; moved; ) {
    moved = false;
    for (const step of new Set([1, ...steps])) {
      for (let jump = step * 2 ** Math.ceil(Math.log2(last - first + 1)); jump >= step; jump /= 2) {
        moved = improves(clamp(best + jump, first, last)) || improves(clamp(best - jump, first, last)) || moved;
      }
    }
  }
  return best;
}

// Among joined maps, it stays in the head of `start`.
export function nearestUnit(layer, point, start = layer.units.map(() => 0)) {
  const unit = [...start];
  const head = headOf(layer, start);
  for (const place of new Set(layer.lying.filter((each, axis) => each !== null && point[axis] !== null))) {
    const axes = point.flatMap((at, axis) => (at !== null && layer.lying[axis] === place ? [axis] : []));
    const distance = (index) => {
      unit[place] = index;
      return Math.hypot(...axes.map((axis) => point[axis] - (placeOf(layer, unit, axis) ?? Infinity)));
    };
    unit[place] = closestIndex(head ?? { first: 0, last: layer.units[place] - 1, steps: layer.steps }, distance);
  }
  return unit;
}
