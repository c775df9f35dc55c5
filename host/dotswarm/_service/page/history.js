// The history: a lane for each label, and a table of the latest changes.

import { Refusal, request } from "./api.js";
import { find, showList, write, writeOrHide } from "./dom.js";
import { colourOf, duration, listed, moment, percent } from "./format.js";

const PERIOD = "dotswarm period";
const WIDTH = 1000; // Of a lane's viewBox.
const THINNEST = 4; // So that one window in a month can be seen.
const LONGEST_WAIT_MS = 60_000;

const period = find("#period");
let dueAt = 0;
let isFetching = false;
let modelLabels = [];

period.value = localStorage.getItem(PERIOD) ?? period.value;
period.addEventListener("change", () => {
  localStorage.setItem(PERIOD, period.value);
  dueAt = 0;
  refreshHistory();
});

/** Fetch and show the history, if it has moved by about a pixel. `labels` always have a lane. */
export async function refreshHistory(labels = modelLabels) {
  modelLabels = labels;
  if (isFetching || performance.now() < dueAt) return;
  isFetching = true;
  dueAt = performance.now() + Math.min(LONGEST_WAIT_MS, (1000 * period.value) / WIDTH);
  try {
    show(await request(`history?seconds=${period.value}`));
  } catch (error) {
    dueAt = 0;
    if (error instanceof Refusal) writeOrHide(find("#no-history"), error.message);
  }
  isFetching = false;
}

function show({ since, until, labels, degraded, latest }) {
  // With a lane for all that may come, the controls below do not move when it does.
  const marks = new Map([...modelLabels.map((name) => [name, []]), ...Object.entries(labels)]);
  const lanes = [...marks.keys()].sort().map((name) => (
    { key: `label ${name}`, name, marks: marks.get(name), colour: colourOf(name) }
  ));
  find("#timeline").hidden = !lanes.length; // Trouble is kept only with predictions.
  lanes.push({ key: "degraded", name: "board trouble", marks: degraded });
  const place = (time) => Math.min(WIDTH, Math.max(0, (WIDTH * (time - since)) / (until - since)));
  showList(find("#lanes"), "lane-item", lanes, (lane) => lane.key, (row, lane) => {
    write(find(".name", row), lane.name);
    row.classList.toggle("trouble", !lane.colour);
    row.style.setProperty("--colour", lane.colour ?? "var(--bad)");
    const boxes = lane.marks.map(([started, ended]) => {
      const width = Math.max(THINNEST, place(ended) - place(started));
      return `M${place(ended)} 0v1h${-width}V0z`;
    });
    find("path", row).setAttribute("d", boxes.join(""));
  });
  writeOrHide(find("#no-history"), Object.keys(labels).length ? "" : "No prediction in this period.");
  const [first, middle] = find("#axis").children;
  write(first, moment(since));
  write(middle, moment((since + until) / 2));

  showList(find("#changes"), "change-item", latest, (span) => span.id, (row, span) => {
    const cells = [moment(span.started), duration(span.ended - span.started), inWords(span)];
    cells.forEach((text, index) => write(row.cells[index], text));
  });
}

function inWords(span) {
  return [
    span.label,
    span.confidence && `${percent(span.confidence)} sure`,
    span.board && `score ${span.score.toFixed(1)} on ${span.board}`,
    span.missing.length && `without ${listed(span.missing)}`,
    span.faulty.length && `sensor fault on ${listed(span.faulty)}`,
  ].filter(Boolean).join(" · ");
}
