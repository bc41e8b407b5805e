// Two axes of the input, with one unit's box on them.

import { clamp, make } from "./dom.js";
import { Scale, canvas, frameOf, hatches, label, outlineOf, shading } from "./drawing.js";
import { hull, laps } from "./lookup.js";
import { headOf, placeOf } from "./pointing.js";

const MARGIN = 0.1; // of the drawing, for the padding to show in
const NARROWEST = 0.3; // a side is stretched to this share of the other, as for a long spectrogram
const DOT_SPACING = 7;

export function planesOf(view) {
  const axes = view.size.map((_, axis) => axis);
  return axes.flatMap((down) => axes.slice(down + 1).map((across) => [down, across])).reverse();
}

export class Plane {
  constructor(view, axes) {
    this.view = view;
    this.axes = axes;
    [this.down, this.across] = axes;
    this.whole = axes.map((axis) => [0, view.size[axis] - 1]);
  }

  pointAt({ x, y }) {
    const point = this.view.size.map(() => null);
    [y, x].forEach((pixel, side) => (point[this.axes[side]] = this.scales[side].positionAt(pixel)));
    return point;
  }

  // Centres these spans in the drawing.
  fit(spans) {
    const room = [canvas.clientHeight, canvas.clientWidth];
    const lengths = spans.map(([first, last]) => last + 1 - first);
    const shape = lengths.map((length) => Math.max(length, NARROWEST * Math.max(...lengths)));
    const factor = Math.min(...room.map((pixels, side) => (pixels - 2 * Math.max(22, MARGIN * pixels)) / shape[side]));
    this.scales = spans.map(([first, last], side) => {
      const start = (room[side] - shape[side] * factor) / 2;
      return new Scale(first, last + 1, start, room[side] - start);
    });
  }

  frame(rows, columns) {
    return frameOf(this.scales[1].extentOf(columns ?? this.whole[1]), this.scales[0].extentOf(rows ?? this.whole[0]));
  }

  // One for each pair of a span down and a span across. An axis with none counts whole.
  frames(sides) {
    const [down, across] = sides.map((spans) => (spans.length ? spans : [null]));
    return down.flatMap((rows) => across.map((columns) => this.frame(rows, columns)));
  }

  // While the pointer moves the unit, the drawing holds still under it.
  draw({ layer, unit, sight, picture, zoom, holdsStill }) {
    const sides = sight ? this.axes.map((axis) => sight[axis]) : [];
    const isEnlarged = zoom && sides.some((side) => side.box);
    if (!holdsStill) this.fit(isEnlarged ? sides.map((side, at) => hull(side.box ?? this.whole[at], side.padded)) : this.whole);
    const input = this.frame();
    const parts = hatches();
    const padded = sides.length ? this.frame(...sides.map((side) => side.padded)) : input;
    if (sides.some(({ padded: span }, at) => span && (span[0] < 0 || span[1] > this.whole[at][1]))) {
      parts.push(make("rect", { ...padded, class: "padded" }));
    }
    parts.push(make("rect", { ...input, class: "input" }));
    if (picture) parts.push(this.placed(picture, input));
    parts.push(make("rect", { ...input, class: "edge" }), ...this.reached(layer, sides));
    if (unit) parts.push(make("path", { class: "units", d: this.lattice(layer, unit, input) }));
    if (sides.some((side) => side.box)) parts.push(...this.seen(sides), ...this.centre(layer, unit, padded));
    canvas.replaceChildren(...parts, ...(isEnlarged ? [] : this.sideLabels(input)));
  }

  placed(picture, frame) {
    for (const [name, value] of Object.entries(frame)) picture.setAttribute(name, value);
    return picture;
  }

  // What the paths without a limit reach.
  reached(layer, sides) {
    if (!layer.unlimited.flat().includes(true)) return [];
    const spans = this.axes.map((axis, at) => {
      const [before, after] = layer.unlimited[axis];
      const [whole, box] = [this.whole[at], sides[at]?.box ?? this.whole[at]];
      return [before ? whole[0] : box[0], after ? whole[1] : box[1]];
    });
    return [make("rect", { ...this.frame(...spans), class: "everything" })];
  }

  seen(sides) {
    const frames = this.frames(sides.map((side) => side.pieces));
    const parts = [];
    if (sides.some((side) => side.isMasked)) {
      const offered = this.frames(sides.map((side) => side.offered));
      parts.push(make("path", { class: "masked", d: [...offered, ...frames].map(outlineOf).join("") }));
    }
    const isShaded = sides.every((side) => side.shades || !side.unclipped);
    if (isShaded) {
      const copies = this.frames(sides.map((side) => (side.unclipped ? laps(side.unclipped, side.wraps && side.lap) : [])));
      parts.push(shading(sides[0].shades, sides[1].shades, copies, frames));
    }
    return [...parts, ...frames.map((frame) => make("rect", { ...frame, class: isShaded ? "seen shaded" : "seen" }))];
  }

  centre(layer, unit, { width, height }) {
    return Math.min(width, height) > 40 ? [make("path", { class: "centre", d: this.dot(layer, unit) })] : [];
  }

  dot(layer, unit) {
    const [y, x] = this.axes.map((axis) => placeOf(layer, unit, axis));
    return x === null || y === null ? "" : `M${this.scales[1].pixelOf(x)} ${this.scales[0].pixelOf(y)}h0`;
  }

  // A dot for each unit, or for each of the same head, unless they would run together.
  lattice(layer, unit, { width, height }) {
    const places = [...new Set(this.axes.map((axis) => layer.lying[axis]))].filter((place) => place !== null);
    const head = headOf(layer, unit);
    const lengths = places.map((place) => (head ? head.last + 1 - head.first : layer.units[place]));
    const count = lengths.reduce((product, length) => product * length, 1);
    if (count > Math.min(width * height, canvas.clientWidth * canvas.clientHeight) / DOT_SPACING ** 2) return "";
    return Array.from({ length: count }, (_, number) => {
      const other = [...unit];
      places.forEach((place, at) => {
        other[place] = (head?.first ?? 0) + (number % lengths[at]);
        number = Math.floor(number / lengths[at]);
      });
      return this.dot(layer, other);
    }).join("");
  }

  sideLabels({ x, y, width, height }) {
    const [down, across] = this.axes.map((axis) => `${this.view.size[axis].toLocaleString("en")} ${this.view.axes[axis]}`);
    const side = label(0, 0, down);
    side.setAttribute("transform", `translate(${clamp(x + width + 7, 0, canvas.clientWidth - 14)} ${y + height / 2}) rotate(90)`);
    return [label(x + width / 2, y + height + 16, across), side];
  }
}
