// Small helpers for the document. Text goes in only as text nodes, so a model's names cannot become markup.

const SVG_TAGS = ["circle", "clipPath", "g", "image", "path", "pattern", "rect", "text"];

export function byId(id) {
  return document.getElementById(id);
}

export function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.includes(tag) ? document.createElementNS(byId("canvas").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function button(text, action, attributes = {}) {
  const element = make("button", { type: "button", ...attributes }, text);
  element.onclick = action;
  return element;
}

export function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

// Where an event happened, in the coordinates of a drawing.
export function pointIn(drawing, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(drawing.getScreenCTM().inverse());
}
