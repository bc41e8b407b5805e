// The input with one unit's box on it: a plane for images and volumes, a timeline for one axis.

const canvas = byId("canvas");

function duration(positions) {
  const seconds = positions / state.view.clock.rate;
  return seconds >= 1 ? `${+seconds.toPrecision(4)} s` : `${+(1000 * seconds).toPrecision(4)} ms`;
}

function amount(positions) {
  return positions.toLocaleString("en") + (state.view.clock ? ` (${duration(positions)})` : "");
}

function hatch(size) {
  const line = make("path", { d: `M0 0V${size}`, "stroke-width": size / 3, style: "vector-effect:none" });
  return make("pattern", { id: "hatch", width: size, height: size, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" }, line);
}

function label(x, y, text, anchor = "middle", kind = "") {
  return make("text", { x, y, "text-anchor": anchor, class: kind }, text);
}

function canvasPoint(event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
}

// Drawn in the input's own coordinates, so a rectangle's attributes are its box.
class Plane {
  constructor(view, axes) {
    this.view = view;
    [this.down, this.across] = axes;
    [this.height, this.width] = axes.map((axis) => view.size[axis]);
  }

  pointAt(event) {
    const { x, y } = canvasPoint(event);
    return this.view.size.map((_, axis) => (axis === this.down ? y : axis === this.across ? x : null));
  }

  rectangle(box, attributes) {
    const [rows, columns] = [box[this.down] ?? [0, this.height - 1], box[this.across] ?? [0, this.width - 1]];
    return make("rect", { x: columns[0], y: rows[0], width: columns[1] - columns[0] + 1, height: rows[1] - rows[0] + 1, ...attributes });
  }

  draw(layer, unit, picture) {
    const { width, height } = this;
    const margin = 0.16 * Math.max(width, height);
    const pixel = Math.max((width + 2 * margin) / canvas.clientWidth, (height + 2 * margin) / canvas.clientHeight);
    canvas.setAttribute("viewBox", `${-margin} ${-margin} ${width + 2 * margin} ${height + 2 * margin}`);
    canvas.setAttribute("font-size", 12 * pixel);
    canvas.classList.toggle("pictured", Boolean(picture));
    const parts = [hatch(8 * pixel)];
    const box = unit && boxOf(layer, unit);
    const unclipped = unit && layer.unclipped.map((entry) => spanOf(entry, unit));
    if (unclipped?.some(Boolean)) parts.push(this.rectangle(unclipped, { id: "unclipped", class: "padded" }));
    parts.push(this.rectangle([], { class: "input" }));
    if (picture) parts.push(make("image", { href: picture, width, height, preserveAspectRatio: "none" }));
    parts.push(this.rectangle([], { class: "edge" }));
    if (layer.state === "global") parts.push(this.rectangle([], { class: "everything" }));
    if (unit) parts.push(make("path", { class: "units", d: this.lattice(layer, unit, pixel) }));
    if (box?.some(Boolean)) parts.push(this.rectangle(box, { id: "box", class: "seen" }));
    const centre = unit && this.centre(layer, unit);
    if (centre && layer.rf > 16 * pixel) parts.push(make("path", { class: "centre", d: centre }));
    parts.push(label(width / 2, height + 16 * pixel, `${width} ${this.view.axes[this.across]}`));
    const side = label(0, 0, `${height} ${this.view.axes[this.down]}`);
    side.setAttribute("transform", `translate(${width + 7 * pixel} ${height / 2}) rotate(90)`);
    canvas.replaceChildren(...parts, side);
  }

  centre(layer, unit) {
    const [y, x] = [this.down, this.across].map((axis) => placeOf(layer, unit, axis));
    return x === null || y === null ? "" : `M${x} ${y}h0`;
  }

  // A dot for each unit, unless they would run together.
  lattice(layer, unit, pixel) {
    const places = [...new Set([layer.lying[this.down], layer.lying[this.across]])].filter((place) => place !== null);
    const count = places.reduce((product, place) => product * layer.units[place], 1);
    if (count > (this.width * this.height) / (7 * pixel) ** 2) return "";
    return Array.from({ length: count }, (_, number) => {
      const other = [...unit];
      for (const place of places) [other[place], number] = [number % layer.units[place], Math.floor(number / layer.units[place])];
      return this.centre(layer, other);
    }).join("");
  }
}

// The whole input above, and the unit's surroundings enlarged below.
class Timeline {
  constructor(view) {
    [this.length] = view.size;
  }

  pointAt(event) {
    return [((canvasPoint(event).x - this.left) / (this.right - this.left)) * this.length];
  }

  draw(layer, unit) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [this.left, this.right] = [24, width - 24];
    canvas.setAttribute("viewBox", `0 0 ${width} ${height}`);
    canvas.setAttribute("font-size", 12);
    const whole = { from: 0, to: this.length, top: 30, bottom: 30 + 0.12 * height };
    const parts = [hatch(8), label(this.left, 20, "0", "start"), label(width / 2, 20, "the whole input"), label(this.right, 20, amount(this.length), "end")];
    const [box] = unit ? boxOf(layer, unit) : [null];
    const unclipped = (unit && spanOf(layer.unclipped[0], unit)) ?? box;
    parts.push(...this.strip(whole, box, unclipped, "box"));
    if (layer.state === "global") parts.push(this.bar(whole, [0, this.length - 1], "everything"));
    if (unclipped) parts.push(...this.enlarged(layer, unit, box, unclipped, whole, height));
    canvas.replaceChildren(...parts);
  }

  enlarged(layer, unit, box, unclipped, whole, height) {
    const stride = layer.stride?.[0];
    const own = stride > 0 ? Math.floor(unit[layer.lying[0]] * stride) : Math.round((unclipped[0] + unclipped[1]) / 2);
    const now = [own, own + Math.max(1, Math.floor(stride ?? 1)) - 1];
    const [first, last] = [Math.min(unclipped[0], now[0]), Math.max(unclipped[1], now[1]) + 1];
    const margin = 0.15 * (last - first);
    const near = { from: first - margin, to: last + margin, top: Math.max(112, 0.42 * height), bottom: Math.max(135, height - 62) };
    const corners = [[whole, first, whole.bottom], [whole, last, whole.bottom], [near, last, near.top], [near, first, near.top]];
    const [start, end] = [this.x(near, now[0]), this.x(near, now[1] + 1)];
    const [past, future] = [now[0] - unclipped[0], unclipped[1] - now[1]].map((positions) => amount(Math.max(0, positions)));
    return [
      make("path", { class: "zoom", d: `M${corners.map(([strip, at, y]) => `${this.x(strip, at)} ${y}`).join("L")}z` }),
      ...this.strip(near, box, unclipped),
      make("path", { class: "now", d: `M${start} ${near.top - 6}V${near.bottom + 6}M${end} ${near.top - 6}V${near.bottom + 6}` }),
      label((start + end) / 2, near.top - 11, "now", "middle", "strong"),
      label(this.x(near, unclipped[0]), near.bottom + 18, unclipped[0]),
      label(this.x(near, unclipped[1] + 1), near.bottom + 18, unclipped[1]),
      label(this.left, near.bottom + 42, `\u2190 past: ${past}`, "start", "strong"),
      label(this.right, near.bottom + 42, `future: ${future} \u2192`, "end", "strong"),
    ];
  }

  x(strip, position) {
    return this.left + ((position - strip.from) / (strip.to - strip.from)) * (this.right - this.left);
  }

  bar(strip, [first, last], kind) {
    const [start, end] = [first, last + 1].map((at) => Math.min(Math.max(this.x(strip, at), 0), this.right + this.left));
    return make("rect", { class: kind, x: start, y: strip.top, width: Math.max(end - start, 1), height: strip.bottom - strip.top, "data-first": first, "data-last": last });
  }

  strip(strip, box, unclipped, id) {
    const bars = [unclipped && this.bar(strip, unclipped, "padded"), this.bar(strip, [0, this.length - 1], "input"), box && this.bar(strip, box, "seen")];
    if (box && id) bars[2].id = id;
    return bars.filter(Boolean);
  }
}
