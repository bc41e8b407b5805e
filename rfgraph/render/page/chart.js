// The chart that Python drew, with a marker on the chosen layer.

import { byId, make, pointIn } from "./dom.js";
import { chooseLine, current } from "./state.js";

let drawnChart = null;

export function showChart() {
  const { view, line } = current();
  const holder = byId("chart");
  holder.hidden = !view.charts.length;
  if (holder.hidden) return;
  const chart = view.charts.findLast((each) => 0.7 * each.width <= holder.clientWidth) ?? view.charts[0];
  if (chart !== drawnChart) {
    holder.innerHTML = chart.svg; // Python has escaped the names in it
    holder.style.setProperty("--width", `${chart.width}px`);
    holder.firstElementChild.append(make("circle", { class: "marker", r: 4.5 }));
    drawnChart = chart;
  }
  holder.querySelector(".marker").setAttribute("transform", `translate(${chart.points[line.place]})`);
}

byId("chart").onclick = (event) => {
  const at = pointIn(byId("chart").firstElementChild, event);
  const distances = current().view.lines.map(({ folds, place }) => {
    const [x, y] = drawnChart.points[place];
    return folds ? Infinity : Math.hypot(x - at.x, (y - at.y) / 100);
  });
  chooseLine(distances.reduce((best, distance, number) => (distance < distances[best] ? number : best), 0));
};
