// A card for each board: its state, its features, its share in the pooled maximum, and its health.

import { act } from "./api.js";
import { announce, fill, find, showList, write, writeOrHide } from "./dom.js";
import { counted, duration, percent, rounded, size, unbroken } from "./format.js";

const STATES = { working: "Working", faulty: "Sensor fault", missing: "Missing", idle: "Idle" };
const ORDINARY_STARTS = [null, "power-on", "by hand"];
const DECIBELS_SHOWN = 48; // Below the loudest band that the channel has had of late.
const DECIBELS_FORGOTTEN = 0.02; // At each update.

export function showBoards(status) {
  showList(find("#board-list"), "board-item", status.boards, (board) => board.name, (card, board) => {
    card.dataset.state = board.state;
    write(find("h3", card), board.name);
    write(find(".state", card), STATES[board.state]);
    writeOrHide(find(".cause", card), board.cause && `It ${board.cause}.`);
    announce(`board ${board.name}`, `Board ${board.name} ${board.cause || "is working"}.`);
    showList(find(".channels", card), "channel-item", board.features, (_, n) => n, (figure, channel, n) => {
      showStatistics(find("figcaption", figure), channel, board.features.length > 1 ? `Channel ${n}: ` : "");
      showBands(figure, channel.bands, status.sampling);
    });
    showShare(find(".share", card), board, status);
    writeOrHide(find(".health", card), health(board));
    if (status.machine) showPower(find(".power", card), board.name, status.machine.dead.includes(board.name));
  });
}

function showStatistics(caption, { mean, rms, peak }, name) {
  const swing = peak ? [`RMS ${rounded(rms)}`, `peak ${rounded(peak)}`] : [];
  // A mean is shown to about a hundredth of the peak about it, since the rest is noise.
  const decimals = peak ? Math.min(12, Math.max(0, 2 - Math.round(Math.log10(peak)))) : 4;
  const parts = [`mean ${Number(mean.toFixed(decimals))}`, ...swing];
  write(caption, name + parts.map(unbroken).join(" · "));
}

function showBands(figure, bands, { rate, frames }) {
  const chart = find("svg", figure);
  const highest = `${rounded(rate / 2)} Hz${frames ? " (mel)" : ""}`;
  for (const part of [chart, find(".hertz", figure)]) part.toggleAttribute("hidden", !bands.length);
  write(find(".hertz :last-child", figure), highest);
  chart.ariaLabel = `Power in dB of each band up to ${highest}: ${bands.map(Math.round).join(", ")}`;
  figure.top = Math.max((figure.top ?? -Infinity) - DECIBELS_FORGOTTEN, ...bands.map((band) => band + 4));
  const width = 1 / bands.length;
  const bars = bands.map((band, index) => {
    const height = Math.max(0.02, 1 - (figure.top - band) / DECIBELS_SHOWN);
    return `M${(index + 0.1) * width} 1v${-height}h${0.8 * width}V1z`;
  });
  find("path", chart).setAttribute("d", bars.join(""));
}

function showShare(line, board, status) {
  line.hidden = !status.model || board.state === "idle";
  write(find(".name", line), board.in_model ? "Share of maximum" : "Not in this model");
  write(find(".value", line), board.share === null ? "–" : percent(board.share));
  fill(find(".bar", line), board.share ?? 0);
}

function health(board) {
  return [
    board.uptime !== null && `Up ${unbroken(duration(board.uptime))}`,
    !ORDINARY_STARTS.includes(board.reset_cause) && `last restart: ${board.reset_cause}`,
    board.signal !== null && unbroken(`signal ${board.signal} dBm`),
    board.least_system_free !== null && `lowest memory ${unbroken(size(board.least_system_free))}`,
    board.restarts && counted(board.restarts, "restart"),
    board.lost_samples && `${counted(board.lost_samples, "sample")} lost`,
  ].filter(Boolean).join(" · ");
}

function showPower(button, name, isDead) {
  button.hidden = false;
  write(button, isDead ? "Revive" : "Kill");
  button.ariaLabel = `${button.textContent} ${name}`;
  button.onclick = () => act(button, "machine/power", { board: name, on: isDead });
}
