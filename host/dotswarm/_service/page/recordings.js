// Recording under a label, and the list of recordings.

import { act } from "./api.js";
import { announce, find, showList, write } from "./dom.js";
import { counted, duration, moment } from "./format.js";

const MOST_SHOWN = 30; // An imported log may have thousands.

const button = find("#record-button");
let isRunning = false;

find("#record-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const wanted = { label: find("#record-label").value, seconds: Number(find("#record-seconds").value) };
  if (isRunning) act(button, "record/stop");
  else act(button, "record", wanted);
});

export function showRecordings({ recording, recordings }) {
  isRunning = recording?.running ?? false;
  write(button, isRunning ? "Stop" : "Record");
  button.formNoValidate = isRunning;
  showTake(recording);

  const labels = [...new Set(recordings.map((one) => one.label))];
  showList(find("#known-labels"), "option-item", labels, (label) => label, write);
  const newest = recordings.slice(-MOST_SHOWN).reverse();
  showList(find("#recordings"), "recording-item", newest, (one) => one.id, (item, one) => {
    const about = `${duration(one.seconds)} · ${counted(one.windows, "window")} · ${moment(one.time)}`;
    write(find(".name", item), one.label);
    write(find(".about", item), about);
    const discard = find("button", item);
    discard.ariaLabel = `Discard ${one.label} from ${moment(one.time)}`;
    discard.onclick = () => {
      if (!confirm(`${discard.ariaLabel}? It moves to discarded.jsonl.`)) return;
      button.focus(); // Its own button is about to go.
      act(discard, "record/discard", { id: one.id });
    };
  });
}

function showTake(take) {
  const [line, progress] = [find("#take"), find("#take progress")];
  line.hidden = !take;
  progress.hidden = !isRunning;
  if (!take) return announce("recording", "");
  Object.assign(progress, { max: take.wanted, value: take.windows });
  line.classList.toggle("failed", Boolean(take.error));
  const ended = `Recorded ${counted(take.windows, "window")} of ${take.label}. ${take.error ?? ""}`;
  const count = `${take.windows} of ${counted(take.wanted, "window")}`;
  write(find("span", line), isRunning ? `Recording ${take.label}: ${count}` : ended);
  announce("recording", isRunning ? `Recording ${take.label}.` : ended);
}
