// What the plane and the timeline share. Both draw in pixels, so that no input is too large for them.

import { data } from "./data.js";
import { byId, clamp, make } from "./dom.js";

export const canvas = byId("canvas");

const FAR = 1e6; // pixels outside the drawing at which shapes are cut off
const FAINTEST = 0.14; // the opacity of a position that is read at all
const STRONGEST = 0.8;

// Puts the input positions `from` up to `to` at the pixels `start` up to `end`.
export class Scale {
  constructor(from, to, start, end) {
    Object.assign(this, { from, to, start, end, pixels: (end - start) / (to - from) });
  }

  pixelOf(position) {
    return clamp(this.start + (position - this.from) * this.pixels, -FAR, FAR);
  }

  positionAt(pixel) {
    return this.from + (pixel - this.start) / this.pixels;
  }

  // [start, length] in pixels, and never too thin to see.
  extentOf([first, last]) {
    const start = this.pixelOf(first);
    return [start, Math.max(this.pixelOf(last + 1) - start, 1)];
  }
}

export function frameOf([x, width], [y, height]) {
  return { x, y, width, height };
}

export function outlineOf({ x, y, width, height }) {
  return `M${x} ${y}h${width}v${height}h${-width}z`;
}

export function label(x, y, text, anchor = "middle", kind = "") {
  return make("text", { x, y, "text-anchor": anchor, class: kind }, text);
}

export function hatches() {
  const pattern = (id, angle) => {
    const attributes = { id, width: 8, height: 8, patternUnits: "userSpaceOnUse", patternTransform: `rotate(${angle})` };
    return make("pattern", attributes, make("path", { d: "M0 0V8", "stroke-width": 3 }));
  };
  return [pattern("hatch", 45), pattern("back-hatch", -45)];
}

let lastShading = { key: null };

// A picture of the weights, as the product of those down and those across. Most units share it with their neighbours.
function shadingOf(down, across) {
  const colour = getComputedStyle(byId("seen-key").firstElementChild).borderTopColor;
  const key = [colour, ...[down, across].flatMap((shades) => [shades.byteOffset, shades.length])].join();
  if (key === lastShading.key) return lastShading.url;
  const cells = new ImageData(across.length, down.length);
  const channels = colour.match(/[\d.]+/g).slice(0, 3);
  for (let at = 0; at < across.length * down.length; at++) {
    const weight = (down[Math.floor(at / across.length)] * across[at % across.length]) / data.tables.shades ** 2;
    cells.data.set(channels, 4 * at);
    cells.data[4 * at + 3] = weight && 255 * (FAINTEST + (STRONGEST - FAINTEST) * weight);
  }
  const sheet = make("canvas", { width: across.length, height: down.length });
  sheet.getContext("2d").putImageData(cells, 0, 0);
  lastShading = { key, url: sheet.toDataURL() };
  return lastShading.url;
}

// The weights at each of `frames`, where they lie within `seen`. An axis without any is shaded evenly.
export function shading(down, across, frames, seen) {
  const even = [data.tables.shades];
  const href = shadingOf(down ?? even, across ?? even);
  const isCoarse = frames[0].width >= (across ?? even).length && frames[0].height >= (down ?? even).length;
  const images = frames.map((frame) => make("image", { ...frame, href, preserveAspectRatio: "none" }));
  const clip = make("clipPath", { id: "within" }, make("path", { d: seen.map(outlineOf).join("") }));
  return make("g", { class: isCoarse ? "weights coarse" : "weights", "clip-path": "url(#within)" }, clip, ...images);
}
