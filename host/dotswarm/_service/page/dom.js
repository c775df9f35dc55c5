// Changes the page in place, so that focus and a screen reader's position outlast each update.
// Names and labels only ever become text nodes and attribute values.

export const find = (selector, root = document) => root.querySelector(selector);

/** Set an element's text, unless it has that text already. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Set an element's text, and hide it if there is none. */
export function writeOrHide(element, text) {
  write(element, text);
  element.hidden = !text;
}

/** Give `parent` a copy of a template for each item, and call `update(child, item)` on each. */
export function showList(parent, template, items, keyOf, update) {
  const keys = new Set(items.map(keyOf));
  for (const child of [...parent.children]) if (!keys.has(child.key)) child.remove();
  const children = new Map([...parent.children].map((child) => [child.key, child]));
  items.forEach((item, index) => {
    const key = keyOf(item, index);
    const child = children.get(key) ?? find(`#${template}`).content.firstElementChild.cloneNode(true);
    child.key = key;
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item, index);
  });
}

/** Fill a bar to a share from 0 to 1. */
export function fill(bar, share) {
  bar.style.setProperty("--share", Math.min(1, Math.max(0, share)));
}

/** Show a list of bars. Each row has a `name`, a `share`, its `text`, and maybe a `colour`. */
export function showBars(list, rows) {
  showList(list, "bar-item", rows, (row) => row.name, (item, row) => {
    write(find(".name", item), row.name);
    write(find(".value", item), row.text);
    fill(find(".bar", item), row.share);
    item.style.setProperty("--colour", row.colour ?? null);
  });
}

const heard = new Map();

/** Have a screen reader say a subject's news. Its state when the page opened is no news. */
export function announce(subject, text) {
  if (text && heard.has(subject) && heard.get(subject) !== text) {
    const line = Object.assign(document.createElement("p"), { textContent: text });
    find("#spoken").append(line);
    setTimeout(() => line.remove(), 10_000);
  }
  heard.set(subject, text);
}
