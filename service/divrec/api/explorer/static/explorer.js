// The page's state, and what each control does to it.

import { curl, get, getById, hasKey, latestOnly, post, send, useKey } from "./api.js";
import { $, counted, element, fill } from "./dom.js";
import { categoryTag, drawMix, itemRow, mixOf, nameOf } from "./items.js";
import { drawCurve, drawFacts } from "./model.js";

const LEGEND_SIZE = 6;
const SIMILAR_ITEMS = 10;
const MODEL_REFRESH_MS = 60_000;
const FILTER_WORDS = { category: "Only", exclude_category: "Without", exclude: "Not" };
const SOURCES = {
  personal: "Ranked for this user",
  session: "Ranked for this session",
  popular: "No known history, so ranked by popularity",
};

let model;
let userId = "";
/** Items by id, oldest first. */
const session = new Map();
/** For each repeatable parameter, its values and what to call them. */
const filters = { category: new Map(), exclude_category: new Map(), exclude: new Map() };

const inSession = () => $("#session-mode").checked;
const withoutReason = ({ reason, ...item }) => item;
const complain = (error) => ($("#problem").textContent = error.message);

const ADD = {
  symbol: "+",
  label: "Add to the session",
  run(item) {
    session.delete(item.item_id);
    session.set(item.item_id, withoutReason(item));
    $("#session-mode").checked = true;
    $("#similar").close();
    showSubject();
  },
};
const REMOVE = {
  symbol: "−",
  label: "Remove from the session",
  run(item) {
    session.delete(item.item_id);
    showSubject();
  },
};
const EXCLUDE = { symbol: "×", label: "Exclude", run: (item) => addFilter("exclude", item.item_id, nameOf(item)) };

function options(diversity = $("#diversity").valueAsNumber) {
  const chosen = Object.entries(filters).filter(([, values]) => values.size);
  return {
    k: $("#k").valueAsNumber,
    diversity,
    ...Object.fromEntries(chosen.map(([name, values]) => [name, [...values.keys()]])),
    ...($("#cap").value && { max_per_category: $("#cap").valueAsNumber }),
    ...($("#seen").checked && { include_seen: true }),
    details: true,
  };
}

function listRequest(diversity) {
  if (!inSession() && userId) return getById("recommend", userId, options(diversity));
  return post("recommend", { history: inSession() ? [...session.keys()] : [], ...options(diversity) });
}

function drawList(card, items, note, isSwappedIn = () => false) {
  const mix = mixOf(items);
  const part = (selector) => card.querySelector(selector);
  part(".coverage").textContent = counted(mix.length, "category", "categories");
  part(".note").textContent = note;
  drawMix(part(".mix"), mix);
  fill(part("ol"), items.map((item) => itemRow(item, openSimilar, [ADD, EXCLUDE], isSwappedIn(item))), $("#k"));
}

const showLists = latestOnly(
  async (signal) => {
    const invalid = $("#options input:invalid");
    if (invalid) throw new Error(`${invalid.labels[0].textContent.trim()}: ${invalid.validationMessage}`);
    const request = listRequest();
    $("#curl").textContent = curl(request, model.is_admin);
    $("#copy").textContent = "Copy";
    const [plain, varied] = await Promise.all([send(listRequest(0), signal), send(request, signal)]);
    const { k, diversity } = options();
    const plainIds = new Set(plain.items.map((item) => item.item_id));
    const isSwappedIn = (item) => !plainIds.has(item.item_id);
    const swapped = varied.items.filter(isSwappedIn).length;
    const short = plain.items.length < k && `The options leave ${counted(plain.items.length, "item")}`;
    drawList($("#plain"), plain.items, short || SOURCES[plain.source]);
    const same = diversity < 1 ? "The same items; more diversity may swap some" : "The same items";
    const change = swapped ? `${counted(swapped, "highlighted item")} swapped in` : same;
    drawList($("#varied"), varied.items, change, isSwappedIn);
    drawCurve(model, k, diversity);
    $("#lists").classList.remove("stale");
    $("#problem").textContent = "";
    if (varied.model_version !== model.version) refreshModel();
  },
  (error) => {
    $("#lists").classList.add("stale");
    complain(error);
  },
);

function drawHistory({ items, mix }, note) {
  const total = mix.reduce((sum, [, count]) => sum + count, 0);
  const share = ([name, count]) => element("li", {}, categoryTag(name), `${Math.round((100 * count) / total)}%`);
  $("#history-note").textContent = note;
  drawMix($("#history-mix"), mix);
  $("#history-legend").replaceChildren(...mix.slice(0, LEGEND_SIZE).map(share));
  const rows = items.map((item) => itemRow(item, openSimilar, [inSession() ? REMOVE : ADD]));
  fill($("#history"), rows, $("#item-search"));
}

const NO_HISTORY = { count: 0, items: [], mix: [] };
const showHistory = latestOnly(
  async (signal) => {
    let [history, empty] = [NO_HISTORY, "Search for a user, or take a random one."];
    if (inSession()) {
      const items = [...session.values()].reverse();
      [history, empty] = [{ count: items.length, items, mix: mixOf(items) }, "Press + on any item to add it."];
    } else if (!model.is_admin) {
      empty = "Histories and user search need the admin key. Enter a whole user id to see its lists.";
    } else if (userId) {
      [history, empty] = [await send(get("explorer/history", { user_id: userId }), signal), "No known history."];
    }
    const { count, items, mix } = history;
    const order = items.length < count ? `the latest ${items.length}` : "newest first";
    const size = `${counted(count, "item")} in ${counted(mix.length, "category", "categories")}, ${order}`;
    drawHistory(history, count ? size : empty);
  },
  (error) => drawHistory(NO_HISTORY, error.message),
);

function showSubject() {
  $("#user-picker").hidden = inSession();
  $("#item-picker").hidden = !inSession();
  $("#clear").hidden = !inSession() || !session.size;
  $("#subject").textContent = inSession() ? "Anonymous session" : userId ? `User ${userId}` : "No user yet";
  showHistory();
  showLists();
}

function pickUser(id) {
  userId = id;
  $("#user-search").value = "";
  // The fragment makes the page a link to this user, and is never sent to a server.
  history.replaceState(null, "", `#${new URLSearchParams({ user: id })}`);
  findUsers();
  showSubject();
}

const pickRandomUser = () => send(get("explorer/random-user")).then(pickUser);

const findUsers = latestOnly(async (signal) => {
  const q = $("#user-search").value;
  const ids = q && model.is_admin ? await send(get("explorer/users", { q }), signal) : [];
  const rows = ids.map((id) => element("li", {}, element("button", { onclick: () => pickUser(id) }, id)));
  if (q && !ids.length) rows.push(element("li", { className: "note" }, "Press Enter to use this id."));
  fill($("#user-matches"), rows, $("#user-search"));
}, complain);

const findItems = latestOnly(async (signal) => {
  const items = await send(get("explorer/items", { q: $("#item-search").value }), signal);
  const rows = items.map((item) => itemRow(item, openSimilar, [ADD]));
  fill($("#item-matches"), rows.length ? rows : [element("li", { className: "note" }, "No item matches.")]);
}, complain);

const findCategories = latestOnly(async (signal, q) => {
  const names = await send(get("explorer/categories", { q }), signal);
  $("#categories").replaceChildren(...names.map((value) => element("option", { value })));
}, complain);

function addFilter(name, value, label) {
  filters[name].set(value, label);
  showFilters();
}

function showFilters() {
  const chip = (name, value, label) => {
    const words = `${FILTER_WORDS[name]} ${label}`;
    const onclick = () => filters[name].delete(value) && showFilters();
    return element("li", {}, element("button", { onclick, ariaLabel: `Remove filter: ${words}` }, words));
  };
  const chips = Object.entries(filters).flatMap(([name, values]) => [...values].map((pair) => chip(name, ...pair)));
  fill($("#filters"), chips, $("#category"));
  showLists();
}

const showSimilar = latestOnly(
  async (signal, item) => {
    const request = getById("similar", item.item_id, { k: SIMILAR_ITEMS, diversity: 0, details: true });
    $("#similar code").textContent = curl(request, model.is_admin);
    const { items } = await send(request, signal);
    fill($("#similar ol"), items.map((other) => itemRow(withoutReason(other), openSimilar, [ADD])));
  },
  (error) => ($("#similar .note").textContent = error.message),
);

function openSimilar(item) {
  $("#similar-title").textContent = `Similar to ${nameOf(item)}`;
  $("#similar .note").replaceChildren(element("bdi", {}, item.item_id), ...item.categories.map(categoryTag));
  fill($("#similar ol"), [], $("#similar button"));
  if (!$("#similar").open) $("#similar").showModal();
  showSimilar(item);
}

async function loadModel() {
  model = await send(get("explorer/model"));
  drawFacts(model);
  drawCurve(model, $("#k").valueAsNumber, $("#diversity").valueAsNumber);
}

const refreshModel = () => loadModel().catch(complain);
const linkedUser = () => new URLSearchParams(location.hash.slice(1)).get("user");

async function start() {
  try {
    await loadModel();
  } catch (error) {
    $("main").hidden = true;
    $("#key-form").hidden = error.status !== 401;
    if (error.status === 401) error.message = hasKey() ? "That key is not valid." : "Enter a key to explore this service.";
    return complain(error);
  }
  $("main").hidden = false;
  $("#key-form").hidden = model.is_admin && !hasKey();
  $("#random").disabled = !model.is_admin;
  userId = linkedUser() ?? userId;
  $(userId || model.is_admin ? "#user-mode" : "#session-mode").checked = true;
  findItems();
  if (userId || !model.is_admin) showSubject();
  else pickRandomUser().catch(showSubject);
}

function onSubmit(form, work) {
  form.onsubmit = (event) => {
    event.preventDefault();
    work();
  };
}

onSubmit($("#key-form"), () => {
  useKey($("#key").value);
  start();
});
onSubmit($("#user-form"), () => $("#user-search").value && pickUser($("#user-search").value));
$("#user-mode").onchange = $("#session-mode").onchange = showSubject;
$("#user-search").oninput = findUsers;
$("#item-search").oninput = findItems;
$("#random").onclick = () => pickRandomUser().catch(complain);
$("#clear").onclick = () => {
  session.clear();
  $("#item-search").focus();
  showSubject();
};
$("#k").oninput = $("#cap").oninput = $("#seen").onchange = showLists;
const showDiversity = () => ($("#diversity-value").value = $("#diversity").valueAsNumber.toFixed(2));
$("#diversity").oninput = () => {
  showDiversity();
  showLists();
};
for (const input of [$("#category"), $("#exclude_category")]) {
  input.onfocus = input.oninput = () => findCategories(input.value);
  input.onchange = () => {
    if (input.value) addFilter(input.id, input.value, input.value);
    input.value = "";
    findCategories("");
  };
}
$("#copy").onclick = async () => {
  getSelection().selectAllChildren($("#curl"));
  // Browsers offer the clipboard only on HTTPS and localhost; elsewhere the selection is what is left.
  const copied = await navigator.clipboard?.writeText($("#curl").textContent).then(() => true, () => false);
  $("#copy").textContent = copied ? "Copied" : "Selected";
};
$("#similar").onclick = (event) => {
  const { left, right, top, bottom } = $("#similar").getBoundingClientRect();
  const isInside = event.x >= left && event.x <= right && event.y >= top && event.y <= bottom;
  if (event.target === $("#similar") && !isInside) $("#similar").close();
};
onhashchange = () => model && linkedUser() && start();
setInterval(() => !$("main").hidden && refreshModel(), MODEL_REFRESH_MS);
showDiversity();
start();
