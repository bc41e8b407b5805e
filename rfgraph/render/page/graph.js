// The network as far as it is unfolded: which lines are in view, and how they are joined.

// `places` gives, for each layer, the row in view that stands for it.
export function unfolded(view, open) {
  const shown = [];
  const standIns = []; // for each line, its own row or that of the closed line that hides it
  const places = [];
  view.lines.forEach((line, number) => {
    const above = line.parent === null ? null : shown[standIns[line.parent]];
    if (above && !above.isOpen) {
      standIns.push(standIns[line.parent]);
    } else {
      standIns.push(shown.length);
      shown.push({ number, isOpen: open.has(number), depth: above ? above.depth + 1 : 0, parents: new Set() });
    }
    if (!line.folds) places[line.place] = standIns[number];
  });
  view.parents.forEach((parents, place) => {
    for (const parent of parents) if (places[parent] < places[place]) shown[places[place]].parents.add(places[parent]);
  });
  return { shown, standIns, places, lanes: assignLanes(shown) };
}

// As in a git history: a row keeps its lane down to the last row that reads it. Returns how many lanes there are.
function assignLanes(shown) {
  const lastReader = [];
  shown.forEach((row, at) => row.parents.forEach((parent) => (lastReader[parent] = at)));
  const taken = [];
  shown.forEach((row, at) => {
    if (row.isOpen) return;
    const ending = [...row.parents].filter((parent) => lastReader[parent] === at).map((parent) => shown[parent].lane);
    const free = taken.includes(false) ? taken.indexOf(false) : taken.length;
    row.lane = ending.length ? Math.min(...ending) : free;
    for (const lane of ending) taken[lane] = false;
    taken[row.lane] = lastReader[at] !== undefined;
  });
  return taken.length;
}

// From a layer back to the input. Python lists the windows on the path; the merges between them are found here.
export function widestPath({ layers, parents, routes }, place) {
  const path = [place];
  for (let stage = layers[place].route; stage !== null; stage = routes[stage][1]) {
    const [from, goal] = [path.at(-1), routes[stage][0]];
    const cameFrom = new Map([[from, null]]);
    for (const [at] of cameFrom) {
      if (at === goal) break;
      if (at !== from && layers[at].window) continue;
      for (const parent of parents[at]) if (parent >= goal && !cameFrom.has(parent)) cameFrom.set(parent, at);
    }
    const between = [];
    for (let at = goal; at !== from && at !== undefined; at = cameFrom.get(at)) between.unshift(at);
    path.push(...between);
  }
  return path;
}
