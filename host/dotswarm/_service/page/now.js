// The present prediction or alarm.

import { announce, find, showBars, write } from "./dom.js";
import { colourOf, duration, listed, percent } from "./format.js";

const SPOKEN_AFTER_SECONDS = 2; // So that a label that flickers does not drown all else.

export function showNow(status) {
  const { prediction, threshold } = status;
  const model = status.models.find((one) => one.name === status.model);
  model?.labels.forEach(colourOf);
  const isAlarm = prediction?.label === "anomaly";
  const label = isAlarm ? "Alarm" : prediction?.label ?? (model ? "Waiting" : "No model");
  const held = prediction ? status.last_window - status.since : 0;

  find("#now").classList.toggle("alarm", isAlarm);
  find("#now").style.setProperty("--colour", colourOf(prediction?.label ?? "unknown"));
  write(find("#label"), label);
  write(find("#about-label"), about(status, model, held));
  document.title = `${label} · dotswarm${status.simulated ? " (simulated)" : ""}`;
  if (isAlarm || held >= SPOKEN_AFTER_SECONDS) announce("label", `Now: ${label}.`);

  const odds = new Map(Object.entries(prediction?.probabilities ?? {}));
  const rows = threshold === null
    ? (model?.labels ?? []).map((name) => oddsRow(name, odds.get(name)))
    : status.boards.filter((board) => board.in_model).map((board) => scoreRow(board, threshold));
  const list = find("#odds");
  list.classList.toggle("scores", threshold !== null);
  list.ariaLabel = threshold === null ? "Probability of each label" : "Score of each board";
  showBars(list, rows);
}

function about({ prediction, threshold }, model, held) {
  if (!model) return "Record and train a model below, or start the service with one.";
  if (!prediction) return `${model.name} has no window to judge yet.`;
  const parts = [`For ${duration(held)}, by ${model.name}.`];
  if (prediction.board) parts.unshift(`Raised by ${prediction.board}, channel ${prediction.channel}.`);
  if (prediction.label === "unknown") {
    parts.unshift("Too few boards, too little confidence, or unlike every label.");
  }
  const { missing } = prediction;
  if (missing.length === 1) parts.push(`Board ${missing[0]} is missing.`);
  if (missing.length > 1) parts.push(`Boards ${listed(missing)} are missing.`);
  if (threshold !== null) parts.push(`A score over ${threshold.toFixed(1)} raises the alarm.`);
  return parts.join(" ");
}

function oddsRow(name, share) {
  const text = share === undefined ? "–" : percent(share);
  return { name, share: share ?? 0, text, colour: colourOf(name) };
}

/** The threshold is halfway along the bar. */
function scoreRow({ name, score }, threshold) {
  const colour = score > threshold ? "var(--bad)" : "var(--good)";
  return { name, share: score / threshold / 2, text: score?.toFixed(1) ?? "–", colour };
}
