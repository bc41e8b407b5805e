// Reads the boxes that Python worked out. Nothing here knows about kernels or padding.

const data = JSON.parse(document.getElementById("data").textContent);

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const values = new Int32Array(await new Response(stream).arrayBuffer());
  for (let at = 1; at < values.length; at++) values[at] += values[at - 1];
  return values;
}

const tables = await unpack(data.tables);

// [first, last] on one axis, or null.
function spanOf(entry, unit) {
  if (!entry) return null;
  const [offset, digits] = entry;
  let [row, count, shift] = [0, 1, 0];
  for (const [place, inner, size, pieces] of digits) {
    const value = Math.floor(unit[place] / inner) % size;
    const [start, , repeats, runs] = pieces.findLast(([from]) => from <= value);
    const cell = Math.floor((value - start) / repeats) % runs.at(-1)[1];
    const [from, , period, step, firstRow] = runs.findLast(([from]) => from <= cell);
    const [, , lastPeriod, , lastRow] = pieces.at(-1)[3].at(-1);
    row = row * (lastRow + lastPeriod) + firstRow + ((cell - from) % period);
    count *= lastRow + lastPeriod;
    shift += Math.floor((cell - from) / period) * step;
  }
  const before = tables[offset + row];
  return before === data.empty ? null : [Math.ceil(shift - before), Math.floor(tables[offset + count + row] + shift)];
}

function boxOf(layer, unit) {
  const box = layer.box.map((entry) => spanOf(entry, unit));
  return box.some((span, axis) => !span && layer.unclipped[axis]) ? box.map(() => null) : box;
}

function ownsDimension(layer, axis) {
  const place = layer.lying[axis];
  return place !== null && layer.lying.filter((other) => other === place).length === 1;
}

// Where to draw a unit. After upsampling, neighbours share a box, so they are spread evenly instead.
function placeOf(layer, unit, axis) {
  const stride = layer.stride?.[axis];
  const even = stride && ownsDimension(layer, axis);
  const middle = layer.units.map((length) => length >> 1);
  const span = spanOf(layer.unclipped[axis], even ? middle : unit);
  if (!span) return null;
  const centre = (span[0] + span[1] + 1) / 2;
  return even ? centre + (unit[layer.lying[axis]] - middle[layer.lying[axis]]) * stride : centre;
}

// `point` has a position for each axis that is in view, and null for the others.
function nearestUnit(layer, start, point) {
  const unit = [...start];
  for (const place of new Set(layer.lying.filter((each, axis) => each !== null && point[axis] !== null))) {
    const distance = (index) => {
      unit[place] = index;
      const along = point.map((at, axis) => (at === null || layer.lying[axis] !== place ? 0 : at - (placeOf(layer, unit, axis) ?? Infinity)));
      return Math.hypot(...along);
    };
    const closest = (from, to, step) => {
      let [best, least] = [from, Infinity];
      for (let index = from; index < to; index += step) {
        const far = distance(index);
        if (far < least) [best, least] = [index, far];
      }
      return best;
    };
    const length = layer.units[place];
    const step = Math.ceil(length / 20000);
    const rough = closest(0, length, step);
    unit[place] = closest(Math.max(0, rough - step + 1), Math.min(length, rough + step), 1);
  }
  return unit;
}

function make(tag, attributes = {}, ...children) {
  const isSvg = ["path", "circle", "g", "rect", "text", "image", "pattern"].includes(tag);
  const element = isSvg ? document.createElementNS(byId("canvas").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function byId(id) {
  return document.getElementById(id);
}
