// Training, each model's evaluation, and switching between models.

import { act } from "./api.js";
import { announce, find, showBars, showList, write, writeOrHide } from "./dom.js";
import { counted, moment, percent } from "./format.js";

find("#train").addEventListener("click", ({ target }) => act(target, "train"));
find("#use-none").addEventListener("click", ({ target }) => {
  find("#train").focus(); // This button is about to go.
  act(target, "model", { name: null });
});

export function showModels({ models, model: inUse, training }) {
  showTraining(training, inUse);
  find("#no-models").hidden = models.length > 0;
  find("#use-none").hidden = !inUse;
  announce("model", inUse ? `${inUse} is in use.` : "No model is in use.");
  showList(find("#model-list"), "model-item", models, (one) => `${one.name} ${one.added}`, (item, one) => {
    const button = find("button", item);
    if (!button.onclick) {
      button.onclick = () => act(button, "model", { name: one.name });
      showModel(item, one, one.name === training.model);
    }
    // With `disabled`, the button would lose the focus.
    button.ariaDisabled = one.name === inUse;
    write(button, one.name === inUse ? "In use" : "Use");
    button.ariaLabel = `${button.textContent}: ${one.name}`;
  });
}

function showTraining({ stage, model, error }, inUse) {
  const ready = model && model !== inUse ? `${model} is ready. See how it did, and then use it.` : "";
  const words = stage ? `${stage}…` : error ?? ready;
  find("#train").ariaDisabled = Boolean(stage);
  find("#training").hidden = !words;
  find("#training").classList.toggle("failed", Boolean(error));
  find("#training progress").hidden = !stage;
  write(find("#training span"), words);
  announce("training", words);
}

function showModel(item, { name, kind, labels, origin, added, evaluation, notes }, isNew) {
  const what = kind === "alarm" ? `Alarm for anything but ${labels[0]}` : counted(labels.length, "label");
  write(find(".name", item), name);
  write(find(".about", item), `${what} · ${origin} · ${moment(added)}`);
  const details = find("details", item);
  Object.assign(details, { hidden: !evaluation, open: isNew });
  if (!evaluation) return;

  const { accuracy, confusion, rivals = {} } = evaluation;
  const heldOut = `${counted(sum(confusion.flat()), "window")} held out`;
  write(find("summary", details), kind === "alarm"
    ? `${percent(1 - accuracy, 1)} false alarms, in ${heldOut}`
    : `${percent(accuracy, 1)} right, of ${heldOut}`);
  showConfusion(find("table", details), evaluation);
  const parts = [...new Set(Object.values(evaluation.held_out))].join(", or ");
  write(find(".held-out", details), `Held out of each label: ${parts}.`);
  const results = Object.entries({ "This model": evaluation, ...rivals });
  showBars(find(".rivals", details), results.length < 2 ? [] : results.map(([name, one], index) => (
    { name, share: one.accuracy, text: percent(one.accuracy, 1), colour: index ? "var(--quiet)" : null }
  )));
  writeOrHide(find(".warnings", details), notes.join(" "));
}

function showConfusion(table, { labels, confusion }) {
  const header = (row, text, scope) => {
    row.append(Object.assign(document.createElement("th"), { textContent: text, scope }));
  };
  const top = table.tHead.insertRow();
  for (const text of ["True \\ predicted", ...labels]) header(top, text, "col");
  confusion.forEach((counts, truth) => {
    const row = table.tBodies[0].insertRow();
    header(row, labels[truth], "row");
    counts.forEach((count, predicted) => {
      const cell = Object.assign(row.insertCell(), { textContent: count });
      cell.style.setProperty("--share", count && 0.25 + (0.75 * count) / sum(counts));
      cell.style.setProperty("--colour", truth === predicted ? "var(--good)" : "var(--bad)");
    });
  });
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
