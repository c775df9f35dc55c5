// Requests to the service. The page polls, since a browser allows only six open streams to a host.

import { find, write } from "./dom.js";

const TOKEN = "dotswarm token"; // Unlike a cookie, storage is not shared with the host's other ports.
const READ_MS = 8_000;
const ACT_MS = 60_000;

export const events = new EventTarget(); // "acted" follows each action.

/** The service's answer that it will not do something, as opposed to no answer. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.needsToken = status === 401;
  }
}

export const hasToken = () => localStorage.getItem(TOKEN) !== null;
export const setToken = (token) => localStorage.setItem(TOKEN, token);

/** Return the JSON at a path. With a body, the request is a POST. */
export async function request(path, body) {
  const headers = hasToken() ? { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(body ? ACT_MS : READ_MS),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

/** Ask for an action, and show any refusal on the card of the control that asked. */
export async function act(control, path, body = {}) {
  const refusal = find(".refusal", control.closest(".card"));
  // This action may be the remedy for another card's refusal.
  for (const earlier of document.querySelectorAll(".refusal")) write(earlier, "");
  try {
    await request(path, body);
  } catch (error) {
    write(refusal, error instanceof Refusal ? error.message : "The service did not answer. Try again.");
  }
  events.dispatchEvent(new Event("acted"));
}
