// The viewer: it shows what the address says, whenever that changes.

import { ask, choices, choose, note, numbers } from "./choices.js";
import * as controls from "./controls.js";
import { Pane } from "./pane.js";

const { byId, element } = controls;
const troubles = new Set();
const answers = new Map();
let turn = 0; // a later choice overtakes the answers to an earlier one
let attempt = 0; // part of each tile's address, so that "Try again" fetches it anew
let isPlacing = false; // the view is being set by the script, and not by the user

function onTrouble(cause) {
  troubles.add(cause);
  showTroubles();
}

function showTroubles() {
  byId("trouble").hidden = !troubles.size;
  byId("trouble").firstChild.replaceChildren(...[...troubles].slice(0, 5).map((text) => element("li", {}, text)));
}

const shownPanes = () => panes.filter((pane) => !pane.figure.hidden);

function onMove(moved, hasEnded) {
  if (isPlacing || moved !== touched) return;
  for (const pane of shownPanes()) if (pane !== moved) pane.view = moved.view;
  if (hasEnded) note({ view: moved.view.map((value) => +value.toPrecision(7)).join(",") });
}

const panes = [0, 1].map(() => new Pane(byId("panes"), { onMove, onTrouble }));
let touched = null; // the pane that the user moves, and the other follows
for (const pane of panes) {
  for (const kind of ["pointerdown", "wheel", "keydown"]) pane.figure.addEventListener(kind, () => (touched = pane), true);
}

// For answers that stay the same while the page is open.
function askOnce(name, query) {
  const key = JSON.stringify([name, query]);
  if (!answers.has(key)) answers.set(key, ask(name, query));
  return answers.get(key);
}

// An input is shown with the contrast of its result, unless the step has changed the scale of the values.
function isComparable(input, own) {
  const span = ({ window }) => Math.abs(window[1] - window[0]);
  const overlaps = (channel, other) => Math.abs(channel.window[1] - other.window[1]) < 0.5 * Math.min(span(channel), span(other));
  const fits = (channel, number) => !channel.shown || overlaps(channel, own.channels[number]);
  return input.dtype === own.dtype && input.channels.length === own.channels.length && input.channels.every(fits);
}

function chosenWindows(field) {
  return field.channels.map(({ window }, number) => {
    const chosen = numbers(`contrast${number}`, 2);
    return chosen && chosen[0] !== chosen[1] ? chosen : window;
  });
}

function showPane(pane, field, where, windows) {
  const position = { z: controls.positionIn(field, "z"), t: controls.positionIn(field, "t") };
  const mix = field.channels.flatMap(({ shown, spots }, number) => (shown ? [{ number, low: windows[number][0], high: windows[number][1], spots }] : []));
  const hidden = controls.hiddenLabels();
  const labels = [...field.labels.keys()].filter((number) => !hidden.has(field.labels[number].name));
  pane.show(field, { ...where, side: field.side, ...position, attempt }, mix, labels);
}

async function captionInput(caption, { path, step }, where, addition) {
  const state = element("span", {}, "Checking its pixels…");
  caption.replaceChildren(`${step ? `Input of ${step}` : "Input"}: ${path}. `, state, ` ${addition}`);
  const isSame = await askOnce("input", where).catch(() => null);
  if (isSame === false && caption.contains(state)) onTrouble(`${path} has changed or lost chunks since the step read it. What is lost looks like background.`);
  state.className = isSame === false ? "changed" : "";
  state.textContent = {
    true: "It has the pixels that the step read.",
    false: "It has changed since the step read it.",
    null: "It is shown as it is now.",
  }[isSame];
}

function showField(described, where, title) {
  const own = described.panes.at(-1);
  const windows = chosenWindows(own);
  panes[1].figure.hidden = described.panes.length < 2;
  if (panes[1].figure.hidden) panes[1].clear();
  panes[0].part = described.partOfInput;
  described.troubles.forEach(onTrouble);
  described.panes.forEach((field, at) => {
    const sharesContrast = field === own || isComparable(field, own);
    const shown = field === own ? field : { ...field, start: startLike(field, own) };
    showPane(panes[at], shown, where, sharesContrast ? windows : field.channels.map(({ window }) => window));
    if (field.side === "own") panes[at].caption.replaceChildren(title);
    else captionInput(panes[at].caption, described.input, where, field.side === "over" ? `The outlines are ${title}.` : sharesContrast ? "" : "It has its own contrast.");
  });
  controls.showComparisons(described);
  for (const letter of "zt") controls.showPosition(described.panes.findLast((field) => field.size[letter] > 1) ?? own, letter);
  controls.showChannels(own.channels, windows);
  controls.showLabels(own.labels);
  const mayHideChange = described.compare === "beside" && (own.size.z > 1 || own.size.t > 1);
  const remarks = [described.whyNoInput, mayHideChange && "The change may lie in another plane or time point.", ...own.channels.flatMap((channel) => channel.remarks), ...own.remarks];
  byId("remarks").replaceChildren(...remarks.filter(Boolean).map((text) => element("li", {}, text)));
}

// An input opens on its result's plane and time point, where it has as many.
function startLike(input, own) {
  const start = Object.entries(input.start).map(([letter, at]) => [letter, input.size[letter] === own.size[letter] ? own.start[letter] : at]);
  return Object.fromEntries(start);
}

async function placeViews() {
  isPlacing = true;
  touched = null;
  await Promise.all(shownPanes().map((pane) => pane.isLoaded()));
  await new Promise(requestAnimationFrame); // a pane learns of its new size in the next frame
  await new Promise(requestAnimationFrame);
  const chosen = numbers("view", 3);
  const view = chosen?.[2] > 0 ? chosen : shownPanes().at(-1).firstView;
  for (const pane of shownPanes()) pane.view = view;
  isPlacing = false;
}

async function show(isCurrent) {
  const stores = await askOnce("stores", {});
  const store = choices().get("store") ?? Object.keys(stores)[0];
  controls.showStores(stores, store);
  const listed = askOnce("fields", { store });
  const image = choices().get("image") ?? (await listed).paths[0] ?? ".";
  listed.then((fields) => isCurrent() && controls.showFields(fields, image), () => {});

  const where = { store, image };
  const described = await ask("field", { ...where, channels: choices().get("channels"), compare: choices().get("compare") });
  if (!isCurrent()) return;
  const title = image === "." ? stores[store] : `${stores[store]}/${image}`;
  document.title = `${title} · zarrtrail viewer`;
  showField(described, { ...where, version: described.version }, title);
  await placeViews();
}

async function update() {
  const mine = ++turn;
  const isCurrent = () => mine === turn;
  document.body.ariaBusy = "true";
  try {
    await show(isCurrent);
  } catch (error) {
    if (!isCurrent()) return;
    for (const pane of panes) {
      pane.clear();
      pane.caption.replaceChildren();
    }
    answers.clear();
    onTrouble(error.message);
  }
  if (isCurrent()) document.body.ariaBusy = "false";
}

// The marked tiles go with their message, so all are fetched again after any trouble.
function refresh() {
  attempt += troubles.size ? 1 : 0;
  troubles.clear();
  showTroubles();
  update();
}

byId("again").onclick = () => {
  answers.clear();
  refresh();
};
byId("whole").onclick = () => choose({ view: shownPanes().at(-1).wholeView.join(",") });
byId("actual").onclick = () => choose({ view: shownPanes().at(-1).actualView.join(",") });
addEventListener("hashchange", refresh);
// For programs that take a screenshot.
window.isPictureComplete = async () => document.body.ariaBusy === "false" && (await Promise.all(shownPanes().map((pane) => pane.isLoaded()))).every(Boolean);
update();
