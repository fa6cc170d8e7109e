// The controls beside the picture. Each shows a choice, and puts a change into the address.

import { ask, choices, choose } from "./choices.js";

export const byId = (id) => document.getElementById(id);

const COMPARISONS = { alone: "it alone", beside: "it beside its input", over: "it as outlines over its input" };
const wellOf = (path) => path.split("/").slice(0, 2).join("/");

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fill(id, options, chosen, onChoice) {
  const select = byId(id);
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
  select.onchange = () => onChoice(select.value);
}

// Another store is shown at the same field, if it has that.
export function showStores(stores, chosen) {
  const options = Object.entries(stores).map(([name, path]) => [name, path.split("/").slice(-2).join("/")]);
  fill("store", options, chosen, async (store) => {
    const { paths } = await ask("fields", { store }).catch(() => ({ paths: [] }));
    choose(paths.includes(choices().get("image")) ? { store } : { store, image: null });
  });
}

export function showFields({ paths, isPlate }, path) {
  const wells = isPlate ? [...new Set(paths.map(wellOf))] : [];
  const fields = isPlate ? paths.filter((other) => wellOf(other) === wellOf(path)) : paths;
  const nameOf = (other) => (isPlate ? other.slice(wellOf(other).length + 1) : other);
  fill("well", wells.map((well) => [well, well]), wellOf(path), (well) => {
    const inWell = paths.filter((other) => wellOf(other) === well);
    choose({ image: inWell.find((other) => nameOf(other) === nameOf(path)) ?? inWell[0] });
  });
  fill("field", fields.map((other) => [other, nameOf(other)]), path, (image) => choose({ image }));
  byId("well-row").hidden = !isPlate;
  byId("field-row").hidden = paths.length === 1 && path === ".";
  byId("stepping").hidden = paths.length < 2;
  const at = paths.indexOf(path);
  byId("previous").onclick = () => choose({ image: paths.at(at - 1) });
  byId("next").onclick = () => choose({ image: paths[(at + 1) % paths.length] });
}

export function showComparisons({ comparisons, compare }) {
  fill("compare", comparisons.map((name) => [name, COMPARISONS[name]]), compare, (name) => choose({ compare: name }));
  byId("compare-row").hidden = comparisons.length < 2;
}

// The address counts planes and time points from 1, as people do.
export function positionIn(field, letter) {
  if (!(letter in field.start)) return null;
  const chosen = parseInt(choices().get(letter)) - 1;
  return chosen >= 0 ? Math.min(chosen, field.size[letter] - 1) : field.start[letter];
}

export function showPosition(field, letter) {
  const [slider, count] = [byId(letter), field.size[letter] ?? 1];
  byId(`${letter}-row`).hidden = count < 2;
  Object.assign(slider, { max: count - 1, value: positionIn(field, letter) ?? 0 });
  slider.oninput = () => (slider.nextElementSibling.value = `${slider.valueAsNumber + 1} of ${count}`);
  slider.oninput();
  slider.onchange = () => choose({ [letter]: slider.valueAsNumber + 1 });
}

function toggle(id, { name, colour }, checked, onchange) {
  const swatch = element("i");
  swatch.style.background = colour;
  return element("label", {}, element("input", { id, type: "checkbox", checked, onchange }), swatch, name);
}

function contrast(number, channel, [low, high]) {
  const key = `contrast${number}`;
  const box = (id, value, ariaLabel) => element("input", { id, type: "number", step: "any", value: +value.toPrecision(6), ariaLabel });
  const boxes = [box(`low${number}`, low, `Black in ${channel.name}`), box(`high${number}`, high, `Full colour in ${channel.name}`)];
  const apply = () => choose({ [key]: boxes.map((input) => input.value).join(",") });
  boxes.forEach((input) => (input.onchange = apply));

  // The slider halves or doubles the automatic window, up to five times.
  const automatic = channel.window[1] - channel.window[0];
  const slider = element("input", { id: `gain${number}`, type: "range", min: -5, max: 5, step: 0.1, ariaLabel: `Brightness of ${channel.name}` });
  slider.value = Math.log2(Math.abs(automatic / (high - low)));
  slider.oninput = () => (boxes[1].value = +(low + automatic / 2 ** slider.valueAsNumber).toPrecision(6));
  slider.onchange = apply;
  const reset = element("button", { id: `auto${number}`, disabled: !choices().has(key), onclick: () => choose({ [key]: null }) }, "Auto");
  return [element("div", { className: "row" }, slider, reset), element("div", { className: "row" }, ...boxes)];
}

// Controls are made anew, and the keyboard must stay where it was.
function replace(id, children) {
  const focused = document.activeElement.id;
  byId(id).replaceChildren(...children);
  if (focused) byId(focused)?.focus();
}

export function showChannels(channels, windows) {
  const isChecked = (number) => byId(`channel${number}`).checked;
  const onchange = () => choose({ channels: [...channels.keys()].filter(isChecked).join(",") });
  const rows = channels.map((channel, number) => {
    const controls = channel.shown ? contrast(number, channel, windows[number]) : [];
    return element("div", { className: "channel" }, toggle(`channel${number}`, channel, channel.shown, onchange), ...controls);
  });
  replace("channels", rows);
}

// Labels go by name, as fields may have different ones. A name has no line end.
export const hiddenLabels = () => new Set(choices().get("hide")?.split("\n"));

export function showLabels(labels) {
  const hidden = hiddenLabels();
  const rows = labels.map((label, number) =>
    toggle(`label${number}`, label, !hidden.has(label.name), () => {
      if (!hidden.delete(label.name)) hidden.add(label.name);
      choose({ hide: [...hidden].join("\n") || null });
    }),
  );
  replace("labels", rows);
  byId("labels-heading").hidden = !labels.length;
}
