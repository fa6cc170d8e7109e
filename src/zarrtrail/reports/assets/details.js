// One store in full: its images, labels, history and commands.

let shownRow = null;
let showImage = null;
const unknown = Object.assign(element("p", "unknown-link"), { id: "unknown", role: "alert" });

function commands({ quoted, relative, roots, copy, lost, history }) {
  const found = [
    !lost && !roots && ["Look at every field in a browser or another viewer", `serve ${quoted}`],
    lost && ["Once its pixels are back, check them", `verify --deep ${quoted}`],
    copy && ["Restore it in place", `restore ${quoted}${roots}`],
    copy && ["Or write a full copy", `restore ${quoted}${roots} -o ${copy}`],
    copy && ["Check every pixel, wherever it is kept", `verify --deep ${quoted}${roots}`],
    history.length && !roots && !lost && ["Check that it has the pixels that its steps recorded", `verify --recorded ${quoted}`],
    history.length && ["Print its whole history", `log ${quoted}`],
  ].filter(Boolean);
  const heading = element("h3", "", relative ? "Commands, to run in the results folder" : "Commands");
  return found.length && [heading, found.map(([purpose, text]) => copyable(purpose, element("code", "", `zarrtrail ${text}`)))];
}

function labelItem(name, status, made, where) {
  const origin = made.length ? made.map((step) => stepItem(step, true)) : element("p", "hint", "No step is recorded for it.");
  const tag = status && element("span", `tag label-${status}`, status);
  return element("li", "", element("b", "name", name), tag, where && element("small", "", where), origin);
}

function labelList(store) {
  const items = shared[store.labels].map(([name, status, made, count]) =>
    labelItem(name, status, made, store.count > 1 && `on ${counted(count, "image")}`),
  );
  return items.length && [element("h3", "", "Labels, and the steps that made them"), element("ul", "labels", items)];
}

function historyList({ history, earlier, maker, methods }) {
  const items = history.map((number) => {
    const item = stepItem(number);
    item.open = number === maker;
    return element("li", "", item);
  });
  return [
    element("h3", "", "History"),
    earlier && element("p", "hint", `${counted(earlier, "earlier step")} not shown, to keep this page small.`),
    items.length + earlier ? element("ol", "history", items) : element("p", "hint", "No step is recorded."),
    shared[methods] && copyable("For the methods of a paper", element("p", "", shared[methods])),
  ];
}

function showStore(row) {
  const store = storeOf(row);
  const [, , result, , , , reason] = row.cells;
  shownRow?.classList.remove("current");
  (shownRow = row).classList.add("current");
  const [visual, show] = imageView(store, served?.[row.dataset.store]);
  const facts = definitions([["Space", reason.textContent], ...lookUp(store.sources)]);
  showImage = show;
  byId("detail").replaceChildren(
    unknown,
    element("h2", "", element("span", "", nameOf(row)), result.firstChild.cloneNode(true)),
    ...lookUp(store.problems).map((problem) => element("p", "problem", problem)),
    ...lookUp(store.notes).map((note) => element("p", "hint", note)),
    element("div", "columns", visual, element("div", "", facts, labelList(store), historyList(store), commands(store))),
  );
}

const rowAt = (index) => rows.find((row) => row.dataset.store === index);

views.push((before) => {
  if (!rows.length || !differs(before, "store", "image")) return;
  const named = rows.find((row) => nameOf(row) === state.get("store"));
  const row = named ?? rowAt(byId("detail").dataset.first);
  if (row !== shownRow) showStore(row);
  const hasImage = showImage(state.get("image"));
  unknown.textContent = "";
  if (state.has("store") && !named) unknown.textContent = `This report has no store ${state.get("store")}. This is another one.`;
  else if (state.has("image") && !hasImage) unknown.textContent = `This report lists no image ${state.get("image")} in this store. This is another one.`;
  unknown.hidden = !unknown.textContent;
  if (state.has("store") && !before) byId("detail").scrollIntoView();
});

document.addEventListener("click", ({ target }) => {
  const chosen = target.closest("[data-store]");
  // Dragging over a row selects its text, and must not move the page.
  if (!chosen || (!target.closest("button") && !getSelection().isCollapsed)) return;
  go({ store: nameOf(rowAt(chosen.dataset.store)), image: chosen.dataset.image });
  moveTo(byId("detail"));
});

document.querySelectorAll("#steps details").forEach((item, at) => {
  item.addEventListener("toggle", () => item.append(element("div", "", stepBody(steps[at]))), { once: true });
});
