// One store in full: pictures, labels, commands and history.

const WELL_STATES = {
  changed: "pixels changed",
  labelled: "labels new or changed",
  unchanged: "unchanged",
  unknown: "not compared",
};
const STEPS_OPEN = 4;

function definitions(pairs) {
  const items = pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  return items.length ? element("dl", "", items) : null;
}

function swatch(className, text, colour) {
  const mark = element("i", className);
  if (colour) mark.style.background = colour;
  return element("span", "", mark, text);
}

function figure(number) {
  if (number === undefined) return element("p", "blank", byId("capped") ? "No thumbnail: they are capped." : "No thumbnail.");
  const [src, caption, outlines] = pictures[number];
  const image = Object.assign(element("img"), { src, alt: caption });
  const key = outlines.map(([name, colour]) => swatch("", name, colour));
  return element("figure", "", image, element("figcaption", "legend", element("span", "", caption), key));
}

function plateView(store) {
  const [rowNames, columnNames, wells] = shared[store.plate];
  const grid = element("div", "plate");
  const chosen = element("div", "chosen");
  const place = (item, row, column) => {
    item.style.gridArea = `${row + 2} / ${column + 2}`;
    grid.append(item);
  };
  grid.style.gridTemplateColumns = `auto repeat(${columnNames.length}, minmax(14px, 40px))`;
  rowNames.forEach((name, row) => place(element("span", "", name), row, -1));
  columnNames.forEach((name, column) => place(element("span", "", name), -1, column));
  const buttons = wells.map(([row, column, state, note]) => {
    const name = `${rowNames[row]}/${columnNames[column]}`;
    const picture = store.pictures[name];
    const button = element("button", `well ${state}${picture === undefined ? "" : " pictured"}`);
    button.title = button.ariaLabel = `${name}: ${WELL_STATES[state]}`;
    button.onclick = () => {
      grid.querySelector(".current")?.classList.remove("current");
      button.classList.add("current");
      chosen.replaceChildren(figure(picture), element("p", "", element("b", "", `Well ${name}: `), note));
    };
    place(button, row, column);
    return button;
  });
  (buttons.find((button) => button.matches(".pictured")) ?? buttons[0])?.click();
  const key = [...new Set(wells.map((well) => well[2]))].map((state) => swatch(state, WELL_STATES[state]));
  const partly = Object.keys(store.pictures).length < wells.length;
  grid.classList.toggle("partly", partly);
  const legend = element("p", "legend", key, partly && element("span", "", "• has a thumbnail"));
  return [element("h3", "", counted(wells.length, "well")), element("div", "scroll", grid), legend, chosen];
}

function command(purpose, text) {
  const code = element("code", "", text);
  const button = element("button", "", "Copy");
  button.onclick = () => {
    getSelection().selectAllChildren(code);
    // The clipboard API is absent from pages that are served without TLS or embedded in another report.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  };
  return element("div", "command", element("span", "", purpose), code, button);
}

function commands({ quoted, relative, roots, copy, history, omitted }) {
  const found = [
    copy && command("Restore it in place", `zarrtrail restore ${quoted}${roots}`),
    copy && command("Or write a full copy", `zarrtrail restore ${quoted}${roots} -o ${copy}`),
    copy && command("Check every pixel of its source", `zarrtrail verify --deep ${quoted}${roots}`),
    history.length + omitted && command("Print its whole history", `zarrtrail log ${quoted}`),
  ].filter(Boolean);
  return found.length ? [element("h3", "", relative ? "Commands, to run in the results folder" : "Commands"), ...found] : [];
}

function labelList(store) {
  const items = shared[store.labels].map(([name, status, count]) => {
    const where = store.images > 1 && element("small", "", `on ${counted(count, "image")}`);
    return element("li", "", element("b", "", name), element("span", `tag label-${status.split(" ")[0]}`, status), where);
  });
  return items.length ? [element("h3", "", "Labels"), element("ul", "labels", items)] : [];
}

function stepItem(step, open) {
  const [title, software, version, isCheck] = shared[step.heading];
  const heading = element("summary", "", element("b", "", title), element("small", "", `${software} ${version}`));
  const item = element("details", "", heading, definitions(lookUp(step.details)));
  for (const [name, numbers] of [["Parameters", step.parameters], ["Inputs", step.inputs]]) {
    if (numbers.length) item.append(element("h4", "", name), definitions(lookUp(numbers)));
  }
  item.open = open && !isCheck;
  return element("li", isCheck ? "check" : "", item);
}

function historyList({ history, omitted, maker }) {
  const open = (number, at) => (maker === null ? at >= history.length - STEPS_OPEN : number === maker);
  const items = history.map((number, at) => stepItem(shared[number], open(number, at)));
  return [
    element("h3", "", "History"),
    omitted && element("p", "hint", `${counted(omitted, "earlier step")} not shown, to keep this page small.`),
    items.length + omitted ? element("ol", "history", items) : element("p", "hint", "No step is recorded."),
  ];
}

function showStore(index) {
  const store = stores[index];
  const row = rowOf.get(index);
  const [name, , result, , , , reason] = row.cells;
  rows.forEach((other) => other.classList.toggle("current", other === row));
  const visual = store.plate !== null ? plateView(store) : store.images ? [figure(store.pictures["."])] : [];
  const text = element(
    "div",
    "",
    definitions([["Decision", `${row.dataset.decision}: ${reason.textContent}`], ...lookUp(store.sources)]),
    labelList(store),
    historyList(store),
    commands(store),
  );
  byId("detail").replaceChildren(
    element("h2", "", element("span", "", name.textContent), result.firstChild.cloneNode(true)),
    ...store.problems.map((problem) => element("p", "problem", problem)),
    ...lookUp(store.notes).map((note) => element("p", "hint", note)),
    element("div", "columns", visual.length && element("div", "visual", visual), text),
  );
}

document.addEventListener("click", ({ target }) => {
  const chosen = target.closest("[data-store]");
  // Dragging over a row selects its text, and must not move the page.
  if (!chosen || (!target.closest("button") && !getSelection().isCollapsed)) return;
  showStore(Number(chosen.dataset.store));
  byId("detail").focus({ preventScroll: true });
  byId("detail").scrollIntoView();
});

showStore(Number(byId("detail").dataset.first));
