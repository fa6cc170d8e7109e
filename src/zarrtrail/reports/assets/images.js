// The images of one store: the map of wells, the choice of a field, and its thumbnail.

// From the state that matters most: a well has the first that one of its fields has.
const STATES = {
  changed: "pixels changed",
  geometry: "geometry changed",
  removed: "removed",
  earlier: "changed by an earlier step",
  new: "new pixels",
  labelled: "labels new or changed",
  converted: "converted losslessly",
  unchanged: "unchanged",
  unknown: "not compared",
  label: "a label with no image",
};
const RANKS = Object.keys(STATES);
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const foremost = (images) => images.reduce((best, image) => (image.rank < best.rank ? image : best));

function figure([base, caption, channels, outlines, remarks]) {
  // A saved page holds each layer once, and refers to it by number.
  const layer = (source, alt) => Object.assign(element("img"), { src: layers[source] ?? source, alt });
  const stack = element("div", "layers", layer(base, caption || "The image"));
  const switches = outlines.map(([name, colour, number]) => {
    const outline = stack.appendChild(layer(number, `Outlines of ${name}`));
    const box = Object.assign(element("input"), { type: "checkbox", checked: true });
    box.onchange = () => (outline.hidden = !box.checked);
    return element("label", "", box, swatch("outline", name, colour));
  });
  const key = element("p", "legend", channels.map(([name, colour]) => swatch("", name, colour)), switches);
  const lines = [caption, ...remarks].filter(Boolean).map((text) => element("p", "hint", text));
  return element("figure", "", stack, element("figcaption", "", key, lines));
}

function savedPicture(store, { path, picture }) {
  if (typeof picture === "number") return figure(thumbnails[picture]);
  const blank = element("p", "blank", `No thumbnail: ${picture ?? "their number is capped"}.`);
  const command = `zarrtrail serve ${store.quoted}${path === "." ? "" : `/${shellWord(path)}`}${store.roots}`;
  return [blank, !store.lost && copyable("To look at this field, run", element("code", "", command))];
}

function servedPicture(name, { path, kind }) {
  const where = new URLSearchParams({ store: name, image: path });
  const link = Object.assign(element("a", "open", "Open in the viewer"), { href: `viewer/viewer.html#${where}` });
  const holder = element("div", "", element("p", "blank", "Drawing…"));
  const failed = (cause) => element("p", "blank", `No thumbnail: ${cause}`);
  fetch(`viewer/thumbnail?${where}${["changed", "earlier"].includes(kind) ? "&changed" : ""}`)
    .then(async (answer) => (answer.ok ? figure(await answer.json()) : failed(await answer.text())))
    .catch(() => failed("the server does not answer."))
    .then((shown) => holder.replaceChildren(shown));
  return [element("p", "", link), holder];
}

function imageFacts({ path, kind, changes, labels }) {
  const lines = [
    ...changes.map(([words, step]) => element("li", "", element("b", "", `${words[0].toUpperCase()}${words.slice(1)} by`), stepItem(step, true))),
    ...labels.map(([name, status, made]) => labelItem(name, status, made)),
  ];
  return [element("p", "", element("b", "", `${path}: `), `${STATES[kind]}.`), element("ul", "labels", lines)];
}

function choice(className, image, name) {
  const button = element("button", `${className} ${image.kind}`, className === "field" && name);
  button.title = button.ariaLabel = `${name}: ${STATES[image.kind]}`;
  button.onclick = () => go({ store: nameOf(shownRow), image: image.path });
  return button;
}

function plateMap([rowNames, columnNames], wells) {
  const grid = element("div", "plate");
  const buttons = new Map();
  const place = (item, row, column) => (grid.appendChild(item).style.gridArea = `${row + 2} / ${column + 2}`);
  grid.style.gridTemplateColumns = `auto repeat(${columnNames.length}, minmax(14px, 40px))`;
  rowNames.forEach((name, row) => place(element("span", "", name), row, -1));
  columnNames.forEach((name, column) => place(element("span", "", name), -1, column));
  for (const [name, fields] of wells) {
    const button = choice("well", foremost(fields), name);
    const [row, column] = name.split("/").map((part, axis) => [rowNames, columnNames][axis].indexOf(part));
    button.classList.toggle("pictured", fields.some((field) => typeof field.picture === "number"));
    button.onkeydown = (event) => {
      if (!ARROWS[event.key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      const [down, right] = ARROWS[event.key];
      for (let y = row + down, x = column + right; y in rowNames && x in columnNames; y += down, x += right) {
        const next = `${rowNames[y]}/${columnNames[x]}`;
        if (!wells.has(next)) continue;
        go({ store: nameOf(shownRow), image: foremost(wells.get(next)).path }, true);
        return buttons.get(next).focus();
      }
    };
    buttons.set(name, button);
    place(button, row, column);
  }
  const partly = grid.classList.toggle("partly", !served && !!grid.querySelector(".well:not(.pictured)"));
  const key = RANKS.filter((kind) => grid.querySelector(`.${kind}`)).map((kind) => swatch(kind, STATES[kind]));
  const legend = element("p", "legend", key, partly && element("span", "", "• has a thumbnail"));
  return [buttons, [element("h3", "", counted(wells.size, "well")), element("div", "scroll", grid), legend]];
}

// Returns the element, and a function that shows the image with a given path, or else the foremost.
// That function tells whether the store has the path. `servedAs` is the store's name on the server, if any.
function imageView(store, servedAs) {
  const images = shared[store.images].map(([path, number]) => {
    const [kind, changes, labels] = shared[number];
    const picture = new Map(store.pictures).get(path);
    return { path, kind, changes, labels, picture, rank: RANKS.indexOf(kind) + (typeof picture === "number" ? 0 : 0.5) };
  });
  if (!images.length) return [null, () => false];
  const wellOf = ({ path }) => (store.plate === null ? "" : path.split("/").slice(0, 2).join("/"));
  const wells = new Map(images.map((image) => [wellOf(image), []]));
  images.forEach((image) => wells.get(wellOf(image)).push(image));
  const [buttons, map] = store.plate === null ? [[], []] : plateMap(shared[store.plate], wells);
  const fields = element("div", "fields");
  const chosen = element("div", "chosen");
  let shownWell = null;

  function show(path) {
    const image = images.find((other) => other.path === path) ?? foremost(images);
    const well = wellOf(image);
    for (const [name, button] of buttons) button.tabIndex = button.classList.toggle("current", name === well) ? 0 : -1;
    if (well !== shownWell && wells.get(well).length > 1) {
      const choices = wells.get(well).map((field) => choice("field", field, field.path.slice(well && well.length + 1)));
      fields.replaceChildren(element("span", "hint", well ? `Fields of ${well}` : "Images"), ...choices);
    } else if (well !== shownWell) fields.replaceChildren();
    shownWell = well;
    fields.querySelectorAll("button").forEach((button, at) => button.classList.toggle("current", wells.get(well)[at] === image));
    const picture = () => (servedAs ? servedPicture(servedAs, image) : savedPicture(store, image));
    const parts = [image.kind !== "removed" && picture(), image.path !== "." && imageFacts(image)];
    chosen.replaceChildren(...parts.flat().filter(Boolean));
    return image.path === path;
  }
  return [element("div", "visual", map, fields, chosen), show];
}
