// One axis: the whole input above, and the unit's surroundings enlarged below.

import { clamp, make } from "./dom.js";
import { Scale, canvas, frameOf, hatches, label, outlineOf, shading } from "./drawing.js";
import { hull, laps } from "./lookup.js";
import { amount } from "./words.js";

const SIDE = 12; // pixels left free at each end
const LETTER = 7.5;

export class Timeline {
  constructor(view) {
    this.view = view;
    this.whole = [0, view.size[0] - 1];
  }

  isInEnlargedStrip({ y }) {
    return Boolean(this.near) && y > this.near.top - 20;
  }

  pointAt(pixel) {
    return [(this.isInEnlargedStrip(pixel) ? this.near : this.far).scale.positionAt(pixel.x)];
  }

  // While the pointer moves the unit from within the enlarged strip, the strip holds still under it.
  draw({ layer, unit, sight, holdsStill }) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const side = sight?.[0];
    this.far = { scale: new Scale(0, this.view.size[0], SIDE, width - SIDE), top: 22, height: Math.min(0.12 * height, 36) };
    const parts = [...hatches(), label(width / 2, 14, `the whole input: ${amount(this.view.size[0], this.view.clock)}`)];
    parts.push(make("g", { id: "whole" }, ...this.strip(this.far, layer, side)));
    const now = side && this.now(layer, unit);
    if (side?.box || side?.unclipped) {
      if (!holdsStill) this.near = this.enlargement(hull(side.box, side.padded, now), width, height);
      parts.push(...this.enlarged(layer, side, now));
    } else if (!holdsStill) {
      this.near = null;
    }
    const bottom = this.near ? this.near.top + this.near.height + 38 : this.far.top + this.far.height + 22;
    canvas.replaceChildren(...parts, ...this.pastAndFuture(layer, side, now, bottom));
  }

  // The input that a unit stands for, as docs/tiling.md defines it.
  now(layer, unit) {
    if (!layer.hasNow) return null;
    const [[stride], index] = [layer.stride, unit[layer.lying[0]]];
    return [Math.floor(index * stride + 1e-9), Math.ceil((index + 1) * stride - 1e-9) - 1];
  }

  enlargement([first, last], width, height) {
    const margin = 0.2 * (last + 1 - first);
    const top = this.far.top + this.far.height + clamp(0.2 * height, 34, 70);
    return { scale: new Scale(first - margin, last + 1 + margin, SIDE, width - SIDE), top, height: clamp(height - top - 60, 20, 160) };
  }

  enlarged(layer, side, now) {
    const { far, near } = this;
    const [first, last] = hull(side.box, side.padded);
    const corners = [[far, first, far.top + far.height], [far, last + 1, far.top + far.height], [near, last + 1, near.top], [near, first, near.top]];
    const parts = [
      make("path", { class: "zoom", d: `M${corners.map(([strip, at, y]) => `${strip.scale.pixelOf(at)} ${y}`).join("L")}z` }),
      make("g", { id: "enlarged" }, ...this.strip(near, layer, side)),
    ];
    if (side.box) parts.push(this.centred(side.box, near.top + near.height + 19, `${side.box[0]} to ${side.box[1]}`));
    if (now) {
      const frame = frameOf(near.scale.extentOf(now), [near.top - 5, near.height + 10]);
      parts.push(make("rect", { ...frame, class: "now" }), this.centred(now, near.top - 10, "now", "strong"));
    }
    return parts;
  }

  // Under or over a span of the enlarged strip, and never cut off.
  centred(span, y, text, kind = "") {
    const [start, length] = this.near.scale.extentOf(span);
    const half = (LETTER * text.length) / 2;
    return label(clamp(start + length / 2, half, canvas.clientWidth - half), y, text, "middle", kind);
  }

  pastAndFuture(layer, side, now, y) {
    const [before, after] = layer.unlimited[0];
    const [first, last] = now ? hull(side.box, side.padded, now) : [];
    const local = (positions) => now && amount(positions, this.view.clock) + (before || after ? " by local paths" : "");
    const past = before ? "unlimited" : local(now?.[0] - first);
    const future = after ? "unlimited" : local(last - now?.[1]);
    const isCrowded = LETTER * `${past}${future}`.length + 150 > canvas.clientWidth;
    const labels = [];
    if (past) labels.push(label(SIDE, y, `\u2190 past: ${past}`, "start", "strong"));
    if (future) labels.push(label(canvas.clientWidth - SIDE, y + (isCrowded ? 17 : 0), `future: ${future} \u2192`, "end", "strong"));
    return labels;
  }

  strip(strip, layer, side) {
    const frame = (span) => frameOf(strip.scale.extentOf(span), [strip.top, strip.height]);
    const bar = (span, kind) => make("rect", { ...frame(span), class: kind });
    const [before, after] = layer.unlimited[0];
    const [first, last] = side?.box ?? this.whole;
    const bars = [];
    if (side?.padded && (side.padded[0] < 0 || side.padded[1] > this.whole[1])) bars.push(bar(side.padded, "padded"));
    bars.push(bar(this.whole, "input"));
    if (before || after) bars.push(bar([before ? 0 : first, after ? this.whole[1] : last], "everything"));
    if (!side?.box) return bars;
    const seen = side.pieces.map(frame);
    if (side.isMasked) bars.push(make("path", { class: "masked", d: [...side.offered.map(frame), ...seen].map(outlineOf).join("") }));
    const isShaded = strip === this.near && side.shades;
    if (isShaded) bars.push(shading(null, side.shades, laps(side.unclipped, side.wraps && side.lap).map(frame), seen));
    return [...bars, ...side.pieces.map((span) => bar(span, isShaded ? "seen shaded" : "seen"))];
  }
}
