// The simulated machine's picture, and the choice of its condition.

import { act } from "./api.js";
import { find, showList, write } from "./dom.js";

let choosing = 0; // While a choice is on its way, the status still has the one before.

find("#conditions").addEventListener("change", async ({ target }) => {
  choosing += 1;
  await act(target, "machine/condition", { condition: target.value });
  choosing -= 1;
});

export function showMachine({ machine, boards }) {
  const card = find("#machine");
  card.hidden = !machine;
  if (!machine) return;
  showList(find("#conditions"), "choice-item", machine.conditions, (name) => name, (item, name) => {
    write(find("span", item), name);
    find("input", item).value = name;
    if (!choosing) find("input", item).checked = name === machine.condition;
  });
  for (const mark of card.querySelectorAll("[data-board]")) {
    mark.dataset.state = boards.find((board) => board.name === mark.dataset.board)?.state;
  }
}
