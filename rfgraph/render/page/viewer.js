// The chosen layer: its figures, and one unit's box on the input.

import { button, byId, clamp, make, pointIn } from "./dom.js";
import { canvas } from "./drawing.js";
import { fillFields, makeFields } from "./fields.js";
import { sightOf } from "./lookup.js";
import { backdrop } from "./picture.js";
import { Plane, planesOf } from "./plane.js";
import { headOf } from "./pointing.js";
import { change, chooseHead, chooseLine, current, hoverAt, pinUnit, state, unpin } from "./state.js";
import { Timeline } from "./timeline.js";
import { readingOf } from "./words.js";

const KEYS = { "seen-key": ".seen", "weights-key": ".weights", "padded-key": ".padded", "masked-key": ".masked", "everything-key": ".everything" };

let figure = null; // a Plane or a Timeline; null for an input with no spatial axes
let isHeld = false; // the figure must not move, since the pointer is choosing a unit in it

export function showInput() {
  const { view } = current();
  const planes = planesOf(view);
  byId("planes").replaceChildren(...planes.map((plane) => make("option", {}, plane.map((axis) => view.axes[axis]).join(" \u00d7 "))));
  byId("planes").selectedIndex = state.plane;
  byId("planes").hidden = planes.length < 2;
  byId("choose").hidden = byId("zoom").hidden = !planes.length;
  byId("stage").hidden = byId("tools").hidden = !view.size.length;
  byId("viewer").classList.toggle("timeline", !planes.length);
  if (planes.length) figure = new Plane(view, planes[state.plane]);
  else figure = view.size.length ? new Timeline(view) : null;
}

export function showLayer() {
  const { view, layer } = current();
  byId("chosen").textContent = view.columns.layer[state.line];
  byId("chosen").title = layer.name;
  // The figures of joined maps are those of the widest, which would mislead beside a unit of another.
  const facts = Object.entries(layer.facts).slice(0, layer.heads ? 1 : undefined);
  byId("facts").replaceChildren(...facts.map(([title, text]) => make("div", {}, make("dt", {}, title), make("dd", {}, text))));
  byId("why").replaceChildren(...sentence(layer.why));
  byId("heads").replaceChildren(...(layer.heads ?? []).map(headButton));
  makeFields(layer);
}

function sentence(why) {
  if (!why?.cause) return why ? [why.text] : [];
  const cause = why.line === null ? why.cause : button(why.cause, () => chooseLine(why.line), { class: "link" });
  return [`${why.text} `, cause, "."];
}

function headButton(head) {
  return button(`${head.name}: ${head.field}`, () => chooseHead(head), { title: `Units ${head.first} to ${head.last}` });
}

function drawFigure(holdsStill) {
  const { view, layer, unit } = current();
  const sight = unit && sightOf(view, layer, unit);
  figure?.draw({ layer, unit, sight, picture: backdrop.picture, zoom: state.zoom, holdsStill });
  return sight;
}

export function refitFigure() {
  drawFigure(false);
}

export function showUnit() {
  const { view, layer, unit } = current();
  const sight = drawFigure(isHeld);
  canvas.classList.toggle("pictured", Boolean(backdrop.picture));
  for (const [id, shape] of Object.entries(KEYS)) byId(id).classList.toggle("unused", !canvas.querySelector(shape));
  const head = unit && headOf(layer, unit);
  [...byId("heads").children].forEach((each, at) => (each.ariaPressed = layer.heads[at] === head));
  byId("head").textContent = head ? `In ${head.name}, units ${head.first} to ${head.last}: ${head.text}.` : "";
  byId("reading").textContent = sight ? readingOf(view, sight) : "";
  byId("controls").hidden = !unit;
  byId("pin").ariaPressed = Boolean(state.pin);
  byId("zoom").ariaPressed = state.zoom;
  fillFields(unit);
}

// Finds the unit under the pointer, and hands it to `finish`.
function pointWith(event, finish) {
  if (!current().unit) return;
  const pixel = pointIn(canvas, event);
  const unit = hoverAt(figure.pointAt(pixel));
  isHeld = figure instanceof Plane || figure.isInEnlargedStrip(pixel);
  finish(unit);
  isHeld = false;
}

// A finger that scrolls the page over the drawing points at nothing. A tap is a click.
canvas.onpointermove = (event) => {
  if (!state.pin && event.pointerType !== "touch") pointWith(event, showUnit);
};
canvas.onclick = (event) => pointWith(event, pinUnit);
canvas.onkeydown = (event) => {
  const moves = { ArrowLeft: ["across", -1], ArrowRight: ["across", 1], ArrowUp: ["down", -1], ArrowDown: ["down", 1] };
  const { layer, unit } = current();
  if (!unit || !(event.key in moves) || event.altKey || event.metaKey) return;
  const [direction, sign] = moves[event.key];
  const place = layer.lying[figure[direction] ?? 0];
  if (place === null) return;
  event.preventDefault();
  // In a flattened map the next row lies a whole row of units on.
  const { steps } = headOf(layer, unit) ?? layer;
  const isFlat = layer.lying.filter((each) => each === place).length > 1;
  const step = (isFlat && steps.at(direction === "down" ? -1 : 0)) || 1;
  pinUnit(unit.with(place, clamp(unit[place] + sign * step * (event.shiftKey ? 10 : 1), 0, layer.units[place] - 1)), "nudging");
};
byId("pin").onclick = () => (state.pin ? unpin() : pinUnit(current().unit));
byId("zoom").onclick = () => change({ zoom: !state.zoom });
byId("planes").onchange = (event) => change({ plane: event.target.selectedIndex });
