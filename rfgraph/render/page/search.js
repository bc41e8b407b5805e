// Finding a line by any of its names.

import { byId } from "./dom.js";
import { chooseLine, current, state } from "./state.js";

// Exporters write "layer4.2/conv1" for "layer4.2.conv1".
function plain(name) {
  return name.toLowerCase().replaceAll("/", ".");
}

// The numbers of the lines that match: first by their label, then by another whole name, then by part of one.
export function matchingLines() {
  const wanted = plain(byId("search").value.trim());
  const { lines, layers, columns } = current().view;
  const ranks = [[], [], []];
  if (!wanted) return [];
  lines.forEach((line, number) => {
    const label = plain(columns.layer[number]);
    const names = line.folds ? [] : [layers[line.layer].name, ...line.aliases].map(plain);
    const op = line.folds ? "" : plain(columns.op[number]);
    if (label === wanted) ranks[0].push(number);
    else if (names.includes(wanted)) ranks[1].push(number);
    else if ([label, op, line.tag ?? "", ...names].some((name) => name.includes(wanted))) ranks[2].push(number);
  });
  return ranks.flat();
}

export function showCount(found) {
  const at = found.indexOf(state.line);
  const count = at < 0 ? `${found.length} found` : `${at + 1} of ${found.length}`;
  byId("found").textContent = !byId("search").value.trim() ? "" : found.length ? count : "no match";
}

// A step of 0 goes to the best match. What a search opens closes again as it moves on.
export function find(step) {
  const found = matchingLines();
  const at = found.indexOf(state.line);
  const next = step && at >= 0 ? found.at((at + step) % found.length) : found[0];
  chooseLine(next ?? state.line, "searching", state.open);
}
