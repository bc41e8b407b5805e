// What is chosen, and the controls that change it.

const state = { picture: data.image, pinned: false };
const NO_BOX = {
  global: "Every unit reads a whole axis of the input.",
  dynamic: "The data decides which positions this layer reads.",
  unknown: "Not known: an operator on the way has no rule.",
  none: "No unit depends on a position of this input.",
};

function showView(view) {
  const axes = view.size.map((_, axis) => axis);
  const planes = axes.flatMap((down) => axes.slice(down + 1).map((across) => [down, across])).reverse();
  byId("heading").textContent = view.heading;
  byId("planes").replaceChildren(...planes.map((plane) => make("option", {}, plane.map((axis) => view.axes[axis]).join(" \u00d7 "))));
  byId("planes").hidden = planes.length < 2;
  byId("planes").onchange = (event) => draw({ figure: new Plane(view, planes[event.target.selectedIndex]) });
  byId("choose").hidden = !planes.length;
  byId("viewer").classList.toggle("timeline", !planes.length);
  byId("chart").innerHTML = view.chart;
  byId("chart").firstElementChild.append(make("circle", { class: "marker", r: 4.5 }));
  const figure = planes.length ? new Plane(view, planes[0]) : new Timeline(view);
  Object.assign(state, { view, figure, network: new Network(view, choose), point: view.size.map((length) => length * 0.36) });
  choose(view.first);
}

// A new layer keeps the place in the input, so that stepping through the layers shows the field grow.
function choose(place) {
  const layer = state.view.layers[place];
  if (!layer) return;
  state.network.show(place);
  byId("chosen").textContent = layer.name;
  byId("facts").replaceChildren(...Object.entries(layer.facts).map(([title, text]) => make("div", {}, make("dt", {}, title), make("dd", {}, text))));
  const marker = byId("chart").querySelector(".marker");
  marker.setAttribute("visibility", layer.point ? "visible" : "hidden");
  if (layer.point) marker.setAttribute("transform", `translate(${layer.point})`);
  const fields = (layer.units ?? []).map((length, at) => make("input", { type: "number", min: 0, max: length - 1, "aria-label": `Unit index ${at + 1}` }));
  fields.forEach((field, at) => (field.oninput = () => field.value !== "" && moveUnit(at, Math.round(field.value))));
  byId("unit").replaceChildren(...(fields.length ? ["unit", ...fields] : []));
  draw({ place, layer, unit: layer.units && nearestUnit(layer, layer.units.map(() => 0), state.point) });
}

function moveUnit(place, index) {
  const unit = state.unit.with(place, Math.min(Math.max(index, 0), state.layer.units[place] - 1));
  draw({ unit, point: state.point.map((at, axis) => placeOf(state.layer, unit, axis) ?? at) });
}

function spanText(view, axis, [first, last]) {
  const time = view.clock?.at === axis ? ` (${duration(first)} to ${duration(last + 1)})` : "";
  return `${view.axes[axis]} ${first} to ${last}${time}`;
}

function draw(changes) {
  const { view, layer, unit, figure, picture } = Object.assign(state, changes);
  figure.draw(layer, unit, picture);
  byId("unit").querySelectorAll("input").forEach((field, at) => (field.value = unit[at]));
  const spans = unit ? boxOf(layer, unit).flatMap((span, axis) => (span ? [spanText(view, axis, span)] : [])) : [];
  const reading = spans.length ? `sees ${spans.join(", ")}` : unit ? "has no local dependence on the input" : NO_BOX[layer.state];
  byId("reading").textContent = reading + (unit && state.pinned ? " (pinned)" : "");
}

function pointAt(event) {
  if (!state.unit) return;
  const point = state.figure.pointAt(event);
  draw({ unit: nearestUnit(state.layer, state.unit, point), point: point.map((at, axis) => at ?? state.point[axis]) });
}

canvas.onpointermove = (event) => state.pinned || pointAt(event);
canvas.onpointerdown = (event) => {
  state.pinned = !state.pinned || event.pointerType === "touch";
  pointAt(event);
};
canvas.onkeydown = (event) => {
  const moves = { ArrowLeft: ["across", -1], ArrowRight: ["across", 1], ArrowUp: ["down", -1], ArrowDown: ["down", 1] };
  const [direction, step] = moves[event.key] ?? [];
  const place = step && state.unit ? state.layer.lying[state.figure[direction] ?? 0] : null;
  if (place === null) return;
  event.preventDefault();
  moveUnit(place, state.unit[place] + step * (event.shiftKey ? 10 : 1));
};

byId("chart").onclick = (event) => {
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("chart").firstElementChild.getScreenCTM().inverse());
  const distances = state.view.layers.map(({ point }) => (point ? Math.hypot(point[0] - at.x, (point[1] - at.y) / 100) : Infinity));
  choose(distances.reduce((best, distance, place) => (distance < distances[best] ? place : best), 0));
};

function find(step) {
  const text = byId("search").value;
  const found = state.network.search(text);
  const next = step < 0 ? (found.findLast((place) => place < state.place) ?? found.at(-1)) : ((step ? found.find((place) => place > state.place) : null) ?? found[0]);
  byId("found").textContent = !text.trim() ? "" : found.length ? `${found.indexOf(next) + 1} of ${found.length}` : "no match";
  choose(next);
}

byId("search").oninput = () => find(0);
document.onkeydown = (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const searching = event.target === byId("search");
  if (!searching && event.target.matches("input, select")) return;
  const last = state.view.layers.length - 1;
  const jump = { ArrowUp: -1, ArrowDown: 1, ...(searching ? {} : { PageUp: -20, PageDown: 20, Home: -last, End: last }) }[event.key];
  if (jump) choose(Math.min(Math.max(state.place + jump, 0), last));
  else if (searching && event.key === "Enter") find(event.shiftKey ? -1 : 1);
  else if (!searching && event.key === "/") byId("search").select();
  else return;
  event.preventDefault();
};

function showPicture(file) {
  if (!file?.type.startsWith("image/")) return;
  const reader = new FileReader();
  reader.onload = () => draw({ picture: reader.result });
  reader.readAsDataURL(file);
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = (event) => showPicture(event.target.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  showPicture(event.dataTransfer.files[0]);
};

byId("theme").onclick = () => {
  const root = document.documentElement.dataset;
  const current = root.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.theme = current === "dark" ? "light" : "dark";
};

byId("inputs").append(...data.views.map((view) => make("option", {}, view.name)));
byId("inputs").hidden = data.views.length < 2;
byId("inputs").onchange = (event) => showView(data.views[event.target.selectedIndex]);
showView(data.views[0]);
new ResizeObserver(() => draw({})).observe(byId("stage"));
document.body.dataset.ready = "true";
