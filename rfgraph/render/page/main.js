// Draws the page from the state, and takes the keys.

import { showChart } from "./chart.js";
import { byId } from "./dom.js";
import { Network } from "./network.js";
import { offerPictures } from "./picture.js";
import { find, matchingLines, showCount } from "./search.js";
import { chooseLine, current, openLines, start, state, toggleLine, unpin } from "./state.js";
import { showAnswers, showVerdict } from "./summary.js";
import { refitFigure, showInput, showLayer, showUnit } from "./viewer.js";

let network = null;
const drawnFrom = {};

// Whether a part of the page was last drawn from other values than these.
function isStale(part, ...values) {
  const [before, now] = [drawnFrom[part], JSON.stringify(values)];
  drawnFrom[part] = now;
  return before !== now;
}

function drawPage() {
  const open = [...openLines()].sort();
  const found = matchingLines();
  if (isStale("verdict", state.view)) showVerdict();
  if (isStale("input", state.view, state.plane)) showInput();
  if (isStale("table", state.view, open)) network = new Network(current().view, new Set(open));
  if (isStale("path", state.view, open, state.line)) network.show(state.line);
  if (isStale("layer", state.view, state.line)) {
    showLayer();
    showChart();
    network.scrollToLine(state.line);
  }
  network.mark(found);
  showCount(found);
  showUnit();
}

function tableKey(key) {
  const { line } = current();
  const rows = { PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity }[key];
  const isOpen = openLines().has(state.line);
  if (rows) chooseLine(network.lineFrom(state.line, rows), "stepping");
  else if (key === "/") byId("search").select();
  else if (key === "Escape" && state.pin) unpin();
  else if (key === (isOpen ? "ArrowLeft" : "ArrowRight") && line.folds) toggleLine(state.line);
  else if (key === "ArrowLeft" && line.parent !== null) toggleLine(line.parent);
  else return false;
  return true;
}

// Returns whether the key meant something.
function takeKey({ key, shiftKey, target }) {
  const isSearching = target === byId("search");
  if (!isSearching && target.matches("input, select")) return false;
  const rows = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (rows) chooseLine(network.lineFrom(state.line, rows), "stepping");
  else if (isSearching && key === "Enter") find(shiftKey ? -1 : 1);
  else return !isSearching && tableKey(key);
  return true;
}

document.onkeydown = (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (takeKey(event)) event.preventDefault();
};
byId("search").oninput = () => find(0);
byId("theme").onclick = () => {
  const root = document.documentElement.dataset;
  const theme = root.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.theme = theme === "dark" ? "light" : "dark";
  showUnit();
};

showAnswers();
start(drawPage);
new ResizeObserver(() => network.fit()).observe(byId("network"));
new ResizeObserver(() => requestAnimationFrame(showChart)).observe(byId("chart"));
new ResizeObserver(refitFigure).observe(byId("stage"));
await offerPictures(showUnit);
document.body.dataset.ready = "true";
