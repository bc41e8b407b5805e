// The one state, which the address holds, and the ways to change it. All that is shown is drawn from it.

import { forgetWaitingAddress, stateInAddress, writeAddress } from "./address.js";
import { data } from "./data.js";
import { nearestUnit, placeOf } from "./pointing.js";

// view, line: numbers. open: the folded lines that were opened. pin: a unit, or null. plane: a number. zoom: a flag.
export const state = {};

// Where the pointer was, which no address holds. `unit` is shown while none is pinned.
const pointer = { point: [], unit: null, wantsPin: false };

let redraw = () => {};
let lastGesture = null;

export function current() {
  const view = data.views[state.view];
  const line = view.lines[state.line];
  return { view, line, layer: view.layers[line.layer], unit: state.pin ?? pointer.unit };
}

export function ancestors(view, number) {
  const found = [];
  for (let at = view.lines[number].parent; at !== null; at = view.lines[at].parent) found.push(at);
  return found;
}

// Those that were opened, and those that hold the chosen line.
export function openLines() {
  return new Set([...state.open, ...ancestors(current().view, state.line)]);
}

// Steps of the same gesture, such as the letters of a search, are one entry in the history.
export function change(changes, gesture = null) {
  Object.assign(state, changes);
  writeAddress(state, gesture === null || gesture !== lastGesture);
  lastGesture = gesture;
  redraw();
}

function usualPoint(view) {
  return view.size.map((length) => length * 0.36);
}

// A new layer keeps the place in the input, so that stepping through the layers shows the field grow.
function unitFor(view, line) {
  const layer = view.layers[view.lines[line].layer];
  pointer.unit = layer.units ? nearestUnit(layer, pointer.point) : null;
  return pointer.wantsPin && pointer.unit?.length ? pointer.unit : null;
}

export function chooseLine(line, gesture = null, open = [...openLines()]) {
  const pin = line === state.line ? state.pin : unitFor(current().view, line);
  change({ line, open, pin }, gesture);
}

// Without a line, it stays on the same layer if that reads the new input too.
export function chooseView(number, line = null) {
  if (number === state.view && line !== null) return chooseLine(line);
  const [view, { name }] = [data.views[number], current().layer];
  const same = view.lines.findLastIndex((each) => view.layers[each.layer].name === name);
  line ??= same < 0 ? view.first : same;
  Object.assign(pointer, { point: usualPoint(view), wantsPin: false });
  return change({ view: number, line, open: [], plane: 0, pin: unitFor(view, line) });
}

export function toggleLine(number) {
  const open = openLines();
  const hidesChosen = ancestors(current().view, state.line).includes(number);
  if (!open.delete(number)) open.add(number);
  chooseLine(hidesChosen ? number : state.line, "folding", [...open]);
}

function restOn(unit) {
  const { layer } = current();
  pointer.unit = unit;
  pointer.point = pointer.point.map((at, axis) => placeOf(layer, unit, axis) ?? at);
}

export function pinUnit(unit, gesture = null) {
  restOn(unit);
  pointer.wantsPin = true;
  change({ pin: unit }, gesture);
}

export function unpin() {
  pointer.wantsPin = false;
  change({ pin: null });
}

// The unit of this head that lies where the present one does.
export function chooseHead(head) {
  pinUnit(nearestUnit(current().layer, pointer.point, [head.first]));
}

export function hoverAt(point) {
  const { layer, unit } = current();
  pointer.unit = nearestUnit(layer, point, unit);
  pointer.point = point.map((at, axis) => at ?? pointer.point[axis]);
  return pointer.unit;
}

function restore() {
  forgetWaitingAddress();
  Object.assign(state, stateInAddress());
  const { view } = current();
  Object.assign(pointer, { point: usualPoint(view), wantsPin: state.pin !== null });
  if (state.pin) restOn(state.pin);
  else unitFor(view, state.line);
  lastGesture = null;
  redraw();
}

export function start(draw) {
  redraw = draw;
  window.onpopstate = restore;
  restore();
}
