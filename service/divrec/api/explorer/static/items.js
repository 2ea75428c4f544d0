// Items, and the colours and mix of their categories.

import { element } from "./dom.js";

const GOLDEN_ANGLE = 137.508;
const LIGHTNESS = [0.62, 0.76, 0.69];
const MIX_PARTS = 60;
const colours = new Map();

export const nameOf = (item) => item.title || item.item_id;

/** Colours are dealt out as categories first appear, which keeps those on screen furthest apart. */
function coloured(node, category) {
  const turn = colours.size;
  if (!colours.has(category)) {
    colours.set(category, `oklch(${LIGHTNESS[turn % LIGHTNESS.length]} 0.15 ${265 + turn * GOLDEN_ANGLE})`);
  }
  node.style.setProperty("--colour", colours.get(category));
  return node;
}

export const categoryTag = (name) => coloured(element("bdi", { className: "tag" }, name), name);

/** [category, items in it], largest first. */
export function mixOf(items) {
  const counts = new Map();
  for (const name of items.flatMap((item) => item.categories)) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

export function drawMix(bar, mix) {
  const part = (label, count) => {
    const node = element("span", { title: `${label}: ${count}` });
    node.style.flexGrow = count;
    return node;
  };
  const parts = mix.slice(0, MIX_PARTS).map(([name, count]) => coloured(part(name, count), name));
  const rest = mix.slice(MIX_PARTS).reduce((sum, [, count]) => sum + count, 0);
  bar.replaceChildren(...parts, ...(rest ? [part("Others", rest)] : []));
  bar.ariaLabel = `Category mix. ${parts.slice(0, 10).map((node) => node.title).join(", ")}`;
}

/** `open` is what a click on the title does. Each action is {symbol, label, run}. */
export function itemRow(item, open, actions, isSwappedIn = false) {
  const button = (properties, run, text) => element("button", { ...properties, onclick: () => run(item) }, text);
  const body = element(
    "div",
    {},
    button({ className: "title", title: `Items like ${item.item_id}` }, open, nameOf(item)),
    element("span", { className: "tags" }, ...item.categories.map(categoryTag)),
  );
  const buttons = actions.map(({ symbol, label, run }) =>
    button({ className: "action", title: label, ariaLabel: `${label}: ${nameOf(item)}` }, run, symbol),
  );
  const row = element("li", {}, body, ...buttons);
  if (item.reason) row.append(element("p", { className: "reason" }, item.reason.text));
  if (isSwappedIn) Object.assign(row, { className: "swapped", ariaDescription: "Not in the pure-relevance list" });
  return row;
}
