// The fields in which a unit's index is typed. What cannot be meant gets a message, and changes nothing.

import { byId, clamp, make } from "./dom.js";
import { current, pinUnit } from "./state.js";

let typing = null; // the field that is being changed, whose text must be left alone

function complain(field, text) {
  field.setAttribute("aria-invalid", Boolean(text));
  byId("unit-problem").textContent = text;
}

// As in Python, -1 is the last.
function indexIn(text, length) {
  if (!/^\s*-?\d+\s*$/.test(text) || Number(text) >= length || Number(text) < -length) return null;
  return (Number(text) + length) % length;
}

function indexField(name, length, place) {
  const width = `calc(${String(length - 1).length + 1}ch + 16px)`;
  const field = make("input", { type: "text", inputmode: "numeric", autocomplete: "off", style: `width: ${width}` });
  let before = null; // the index when typing began, since the "2" of a wrong "20" has moved the unit
  const move = (index) => pinUnit(current().unit.with(place, index), "typing");
  field.oninput = () => {
    before ??= current().unit[place];
    const index = indexIn(field.value, length);
    typing = field;
    move(index ?? before);
    typing = null;
    const isUnfinished = /^\s*-?$/.test(field.value);
    if (index === null && !isUnfinished) complain(field, `The ${name} is one whole number from 0 to ${length - 1}, or -1 for the last.`);
  };
  field.onchange = () => {
    before = null;
    if (field.getAttribute("aria-invalid") !== "true") field.value = current().unit[place];
  };
  field.onkeydown = (event) => {
    const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    before = null;
    move(clamp(current().unit[place] + step, 0, length - 1));
  };
  return make("label", {}, name, field);
}

export function makeFields({ units = [], labels }) {
  byId("unit").replaceChildren(...units.map((length, place) => indexField(labels[place], length, place)));
  byId("unit-problem").textContent = "";
}

export function fillFields(unit) {
  byId("unit").querySelectorAll("input").forEach((field, place) => {
    if (field !== typing) field.value = unit[place];
    complain(field, "");
  });
}
