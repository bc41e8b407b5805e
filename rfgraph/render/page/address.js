// The state as the part of the address after "#", such as input=x&layer=conv3&unit=3,4&open=2,9.

import { data } from "./data.js";

// An embedded page has no address of its own, and must leave its host's history alone.
const hasAddress = location.protocol !== "about:";
const PAUSE = 120; // ms between writes, since browsers refuse a flood of them

function wholeNumbers(text) {
  return /^\d+(,\d+)*$/.test(text ?? "") ? text.split(",").map(Number) : [];
}

// Whatever does not fit this report falls back to its default.
export function stateInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const number = Math.max(0, data.views.findIndex((each) => each.name === given.get("input")));
  const view = data.views[number];
  const named = view.lines.findIndex((each) => each.id === given.get("layer"));
  const line = named < 0 ? view.first : named;
  const lengths = view.layers[view.lines[line].layer].units;
  const unit = wholeNumbers(given.get("unit"));
  const fits = named >= 0 && unit.length > 0 && lengths?.length === unit.length && unit.every((index, at) => index < lengths[at]);
  const [plane = 0] = wholeNumbers(given.get("plane"));
  return {
    view: number,
    line,
    open: wholeNumbers(given.get("open")).filter((each) => view.lines[each]?.folds),
    pin: fits ? unit : null,
    plane: plane < (view.size.length * (view.size.length - 1)) / 2 ? plane : 0,
    zoom: given.has("zoom"),
  };
}

function addressOf({ view, line, open, pin, plane, zoom }) {
  const { name, lines } = data.views[view];
  const parts = { input: view > 0 && name, layer: lines[line].id, unit: pin?.join(), open: open.join(), plane, zoom: Number(zoom) };
  const given = Object.entries(parts).filter(([, value]) => value);
  return `#${new URLSearchParams(given)}`.replaceAll("%2C", ",").replaceAll("%2F", "/");
}

let waiting = null; // the address that is yet to replace the present one
let pause = null;

function flush() {
  if (waiting) history.replaceState(null, "", waiting);
  waiting = null;
}

export function forgetWaitingAddress() {
  waiting = null;
}

export function writeAddress(state, isNewEntry) {
  if (!hasAddress) return;
  const address = addressOf(state);
  if (isNewEntry) {
    flush();
    if (address !== location.hash) history.pushState(null, "", address);
    return;
  }
  waiting = address;
  if (pause) return;
  flush();
  pause = setTimeout(() => {
    pause = null;
    flush();
  }, PAUSE);
}
