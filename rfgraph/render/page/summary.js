// The answer and the verdict at the top, in the terminal's words.

import { data } from "./data.js";
import { byId, make } from "./dom.js";
import { chooseView, current, state } from "./state.js";

function answerItem({ text, place, details }) {
  const own = make("span", place ? { role: "link", tabindex: 0 } : {}, text);
  if (place) {
    own.onclick = () => chooseView(...place);
    own.onkeydown = (event) => event.key === "Enter" && own.click();
  }
  return make("li", {}, own, make("ul", {}, ...details.map(answerItem)));
}

export function showAnswers() {
  byId("answers").replaceChildren(...data.answers.map(answerItem));
  byId("inputs").append(...data.views.map((view) => make("option", {}, view.name)));
  byId("inputs").parentElement.hidden = data.views.length < 2;
  byId("inputs").onchange = (event) => chooseView(event.target.selectedIndex);
}

export function showVerdict() {
  const { heading, verdict, name, isLater } = current().view;
  byId("heading").textContent = heading;
  byId("inputs").selectedIndex = state.view;
  byId("verdict").hidden = !verdict;
  byId("verdict").replaceChildren(make("summary", {}, isLater ? `The part ${name}: ` : "", verdict?.summary), make("pre", {}, verdict?.text));
}
