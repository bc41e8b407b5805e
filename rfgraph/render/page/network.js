// The layer table, and the branches beside it.

import { button, byId, clamp, make } from "./dom.js";
import { unfolded, widestPath } from "./graph.js";
import { chooseLine, toggleLine } from "./state.js";

const ROW = 24;
const FOLD = 22; // the width of the button before a name
const TEXT_COLUMNS = ["layer", "op", "note"];
const SPARE_COLUMNS = ["kernel", "op", "widest path", "output", "time", "note", "stride"]; // the first goes first

export class Network {
  constructor(view, open) {
    this.view = view;
    Object.assign(this, unfolded(view, open));
    this.spacing = Math.min(13, Math.min(100, byId("scroller").clientWidth / 8) / this.lanes);
    const width = 20 + this.spacing * (this.lanes - 1);
    byId("scroller").style.setProperty("--lanes", `${width}px`);
    byId("scroller").style.setProperty("--thickness", Math.min(1.5, this.spacing / 3));
    this.drawTable();
    this.drawLanes(width);
    this.fit();
  }

  drawTable() {
    this.titles = Object.keys(this.view.columns);
    this.widest = this.view.layers.reduce((most, layer) => Math.max(most, layer.rf ?? 0), 1);
    this.indent = this.view.lines.some((line) => line.folds) ? FOLD : 4;
    const table = byId("layers");
    table.tHead.replaceChildren(make("tr", {}, ...this.titles.map((title) => this.cell("th", title, title))));
    table.tBodies[0].replaceChildren();
    for (const row of this.shown) row.element = table.tBodies[0].appendChild(this.tableRow(row));
  }

  cell(tag, title, content) {
    return make(tag, { class: title.replace(" ", "-") + (TEXT_COLUMNS.includes(title) ? " text" : "") }, content);
  }

  tableRow(row) {
    const { columns, layers, lines } = this.view;
    const layer = layers[lines[row.number].layer];
    const cells = this.titles.map((title) => this.cell("td", title, title === "layer" ? this.name(row) : columns[title][row.number]));
    const element = make("tr", { class: layer.state + (row.isOpen ? " open" : ""), title: layer.name }, ...cells);
    element.style.setProperty("--share", `${(100 * (layer.rf ?? 0)) / this.widest}%`);
    element.onclick = (event) => (event.target.matches(".fold") ? toggleLine : chooseLine)(row.number);
    return element;
  }

  name({ number, isOpen, depth }) {
    const { folds, tag } = this.view.lines[number];
    const text = this.view.columns.layer[number];
    const parts = [make("span", { class: "name" }, make("bdi", {}, text))];
    if (folds) parts.unshift(button("", null, { class: "fold", tabindex: -1, "aria-expanded": isOpen, "aria-label": `Layers of ${text}` }));
    if (tag) parts.push(make("span", { class: "tag" }, tag));
    return make("div", { style: `padding-left: ${12 * Math.min(depth, 6) + (folds ? 0 : this.indent)}px` }, ...parts);
  }

  // Leaves out the least useful columns until the rest are in view.
  fit() {
    const [scroller, table] = [byId("scroller"), byId("layers")];
    table.dataset.without = "";
    for (const title of SPARE_COLUMNS) {
      if (table.offsetWidth > scroller.clientWidth) table.dataset.without += ` ${title.replace(" ", "-")}`;
    }
  }

  drawLanes(width) {
    const { layers, lines } = this.view;
    const edges = this.shown.flatMap((row, at) => [...row.parents].map((parent) => this.edge(parent, at)));
    const dots = make("g");
    this.shown.forEach((row, at) => {
      if (!row.isOpen) dots.append(this.dot(at, row.parents.size > 1 ? "merge" : layers[lines[row.number].layer].state));
    });
    this.route = make("g", { class: "route" });
    byId("lanes").setAttribute("width", width);
    byId("lanes").setAttribute("height", ROW * this.shown.length);
    byId("lanes").replaceChildren(make("path", { d: edges.join("") }), dots, this.route);
  }

  position(at) {
    return [12 + this.shown[at].lane * this.spacing, (at + 0.5) * ROW];
  }

  dot(at, kind) {
    const [cx, cy] = this.position(at);
    return make("circle", { cx, cy, r: 3.5, class: kind });
  }

  edge(from, to) {
    const [[x0, y0], [x1, y1]] = [this.position(from), this.position(to)];
    return `M${x0} ${y0}V${y1 - ROW}C${x0} ${y1 - ROW / 3} ${x1} ${y1 - (2 * ROW) / 3} ${x1} ${y1}`;
  }

  show(number) {
    const chosen = this.standIns[number];
    const onPath = new Set(widestPath(this.view, this.view.lines[number].place).map((place) => this.places[place]));
    const path = [...onPath].sort((one, other) => one - other);
    this.shown.forEach(({ element }, at) => {
      element.classList.toggle("on-route", onPath.has(at));
      element.ariaSelected = at === chosen ? "true" : null;
    });
    this.route.replaceChildren(make("path", { d: path.slice(1).map((at, before) => this.edge(path[before], at)).join("") }));
    for (const at of path) this.route.append(this.dot(at, ""));
  }

  scrollToLine(number) {
    const scroller = byId("scroller");
    const top = (this.standIns[number] + 1) * ROW;
    const [least, most] = [top + 3 * ROW - scroller.clientHeight, top - 2 * ROW];
    const far = scroller.scrollTop < least - 2 * ROW || scroller.scrollTop > most + 2 * ROW;
    scroller.scrollTop = far ? ROW * Math.round((0.3 * most + 0.7 * least) / ROW) : clamp(scroller.scrollTop, least, most);
  }

  // A closed line is marked for the matches that it hides.
  mark(numbers) {
    const marked = new Set(numbers.map((number) => this.standIns[number]));
    this.shown.forEach(({ element }, at) => element.classList.toggle("match", marked.has(at)));
  }

  // The line so many rows from this one.
  lineFrom(number, rows) {
    return this.shown[clamp(this.standIns[number] + rows, 0, this.shown.length - 1)].number;
  }
}
