// Polls the status, hands it to each part of the page, and says when the service is lost.

import { events, hasToken, Refusal, request, setToken } from "./api.js";
import { showBoards } from "./boards.js";
import { announce, find, showList, write } from "./dom.js";
import { moment } from "./format.js";
import { refreshHistory } from "./history.js";
import { showMachine } from "./machine.js";
import { showModels } from "./models.js";
import { showNow } from "./now.js";
import { showRecordings } from "./recordings.js";

const VISIBLE_MS = 500;
const HIDDEN_MS = 10_000;

let wake = () => {};
let isWanted = false; // Something has changed since the last poll began.
let heardAt = null;

function pollNow() {
  isWanted = true;
  wake();
}

function showConnection(state, words, alerts) {
  document.body.dataset.connection = state;
  write(find("#connection"), words);
  showList(find("#alerts"), "banner-item", [...new Set(alerts)], (text) => text, write);
  find("#login").hidden = state !== "locked";
  announce("connection", state === "live" ? "The service is connected." : "");
}

function show(status) {
  heardAt = Date.now() / 1000;
  showConnection("live", "Live", status.problems);
  find("#dashboard").hidden = false;
  find("#simulated").hidden = !status.simulated;
  write(find("#fleet"), status.simulated ? "" : status.fleet ?? "");
  for (const part of [showNow, showMachine, showBoards, showRecordings, showModels]) part(status);
  find("#notes").hidden = !status.notes.length;
  showList(find("#notes ul"), "note-item", status.notes, (_, index) => index, (item, note) => {
    write(find("span", item), note.text);
    write(find("time", item), moment(note.time));
  });
  const model = status.models.find((one) => one.name === status.model);
  refreshHistory([...(model?.labels ?? []), ...(model?.kind === "alarm" ? ["anomaly"] : [])]);
}

function showFailure(error) {
  if (error.needsToken) {
    showConnection("locked", "Locked", []);
    find("#dashboard").hidden = true;
    write(find("#login .refusal"), hasToken() ? "That is not the service's token." : "");
    document.title = "dotswarm";
    return;
  }
  const cause = error instanceof Refusal ? error.message : "The service does not answer.";
  const age = heardAt ? ` What you see is from ${moment(heardAt)}.` : "";
  showConnection("lost", "Lost", [`${cause}${age} This page keeps trying.`]);
  document.title = "Service lost · dotswarm";
}

find("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(find("#token").value.trim());
  find("#token").value = "";
  pollNow();
});
events.addEventListener("acted", pollNow);
document.addEventListener("visibilitychange", pollNow);

for (;;) {
  isWanted = false;
  await request("status").then(show, showFailure).catch(reportError);
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, isWanted ? 0 : document.hidden ? HIDDEN_MS : VISIBLE_MS);
  });
}
