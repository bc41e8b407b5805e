// The layer table, and the branches beside it.

const ROW = 24;
const TEXT_COLUMNS = ["layer", "op", "note"];

class Network {
  constructor(view, choose) {
    this.view = view;
    const lanes = 1 + view.layers.reduce((most, layer) => Math.max(most, layer.lane), 0);
    this.spacing = Math.min(13, 100 / lanes);
    const width = 24 + this.spacing * (lanes - 1);
    byId("scroller").style.setProperty("--lanes", `${width}px`);
    byId("scroller").style.setProperty("--thickness", Math.min(1.5, this.spacing / 3));
    this.drawTable(choose);
    this.route = make("g", { class: "route" });
    const drawing = byId("lanes");
    drawing.setAttribute("width", width);
    drawing.setAttribute("height", ROW * view.layers.length);
    const edges = view.layers.flatMap((layer, place) => layer.parents.map((parent) => this.edge(parent, place)));
    const dots = make("g");
    view.layers.forEach((layer, place) => dots.append(this.dot(place, layer.parents.length > 1 ? "merge" : layer.state)));
    drawing.replaceChildren(make("path", { d: edges.join("") }), dots, this.route);
  }

  drawTable(choose) {
    const { columns, layers } = this.view;
    const titles = Object.keys(columns);
    const classes = titles.map((title) => `${title.replace(" ", "-")}${TEXT_COLUMNS.includes(title) ? " text" : ""}`);
    const widest = layers.reduce((most, layer) => Math.max(most, layer.rf ?? 0), 1);
    this.rows = layers.map((layer, place) => {
      const cells = titles.map((title, column) => make("td", { class: classes[column] }, make("bdi", {}, columns[title][place])));
      const row = make("tr", { class: layer.state, title: layer.name }, ...cells);
      row.style.setProperty("--share", `${(100 * (layer.rf ?? 0)) / widest}%`);
      row.onclick = () => choose(place);
      return row;
    });
    const table = byId("layers");
    table.tHead.replaceChildren(make("tr", {}, ...titles.map((title, column) => make("th", { class: classes[column] }, title))));
    table.tBodies[0].replaceChildren();
    for (const row of this.rows) table.tBodies[0].append(row);
  }

  position(place) {
    return [12 + this.view.layers[place].lane * this.spacing, (place + 0.5) * ROW];
  }

  dot(place, kind) {
    const [cx, cy] = this.position(place);
    return make("circle", { cx, cy, r: 3.5, class: kind });
  }

  edge(from, to) {
    const [[x0, y0], [x1, y1]] = [this.position(from), this.position(to)];
    return `M${x0} ${y0}V${y1 - ROW}C${x0} ${y1 - ROW / 3} ${x1} ${y1 - (2 * ROW) / 3} ${x1} ${y1}`;
  }

  // Python lists the windows on the widest path; the merges between them are found by walking back.
  widestPath(place) {
    const { layers, routes } = this.view;
    const path = [place];
    for (let stage = layers[place].route; stage !== null; stage = routes[stage][1]) {
      const [from, goal] = [path.at(-1), routes[stage][0]];
      const cameFrom = new Map([[from, null]]);
      for (const [at] of cameFrom) {
        if (at === goal) break;
        if (at !== from && layers[at].window) continue;
        for (const parent of layers[at].parents) if (parent >= goal && !cameFrom.has(parent)) cameFrom.set(parent, at);
      }
      const between = [];
      for (let at = goal; at !== from && at !== undefined; at = cameFrom.get(at)) between.unshift(at);
      path.push(...between);
    }
    return path;
  }

  show(place) {
    const path = this.widestPath(place);
    const onPath = new Set(path);
    this.rows.forEach((row, at) => row.classList.toggle("on-route", onPath.has(at)));
    this.chosen?.removeAttribute("aria-selected");
    this.chosen = this.rows[place];
    this.chosen.setAttribute("aria-selected", "true");
    this.route.replaceChildren(make("path", { d: path.slice(1).map((parent, at) => this.edge(parent, path[at])).join("") }));
    for (const at of path) this.route.append(this.dot(at, ""));
    const scroller = byId("scroller");
    const top = (place + 1) * ROW;
    const [least, most] = [top + 3 * ROW - scroller.clientHeight, top - 2 * ROW];
    const far = scroller.scrollTop < least - 2 * ROW || scroller.scrollTop > most + 2 * ROW;
    scroller.scrollTop = far ? ROW * Math.round((0.3 * most + 0.7 * least) / ROW) : Math.min(Math.max(scroller.scrollTop, least), most);
  }

  // Marks the layers that match, and returns their places.
  search(text) {
    const wanted = text.trim().toLowerCase();
    const { layers, columns } = this.view;
    const matches = layers.map((layer, at) => wanted && `${layer.name} ${columns.layer[at]} ${columns.op[at]}`.toLowerCase().includes(wanted));
    this.rows.forEach((row, at) => row.classList.toggle("match", Boolean(matches[at])));
    return matches.flatMap((match, at) => (match ? [at] : []));
  }
}
