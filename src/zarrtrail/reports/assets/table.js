// Filtering, sorting and exporting the table of stores.

const ROWS_AT_ONCE = 100;
const FILTERS = ["search", "state", "pixels", "label", "software"]; // each is a control's id, and a key of the URL
const collator = new Intl.Collator("en", { numeric: true });
const headers = [...document.querySelectorAll("#stores th")];
const folded = (text) => text.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();
const table = { matching: rows, limit: ROWS_AT_ONCE };

// The steps that made or changed one image of a store, and its labels.
const stepsOfImage = ([, changes, labels]) => [...changes.map(([, step]) => step), ...labels.flatMap(([, , made]) => made)];
const imagesOf = (store) => shared[store.images].map(([path, number]) => [path, shared[number]]);

// Where jobs differ, only each image's own steps have the values.
function everyParameter(store) {
  const numbers = new Set([...store.history, ...imagesOf(store).flatMap(([, image]) => stepsOfImage(image))]);
  return new Set([...numbers].flatMap(parametersOf));
}

const traits = new Map(
  rows.map((row) => {
    const store = storeOf(row);
    const [label, software] = [store.labelNames, store.software].map((number) => shared[number].map((name) => name.normalize("NFC")));
    const texts = [...[...row.cells].map((cell) => cell.textContent), ...lookUp(store.problems), ...label, ...software, ...everyParameter(store)];
    return [row, { text: folded(texts.join("\n")), state: [...row.classList], pixels: row.dataset.pixels.split(" "), label, software }];
  }),
);

// A word matches only where one begins, so "changed" does not find "unchanged".
const pattern = (word) => new RegExp((/^[a-z]/.test(word) ? "(?<![a-z])" : "") + word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));

function matchingRows() {
  const words = folded(state.get("search") ?? "").split(/\s+/).map(pattern);
  const chosen = FILTERS.slice(1).filter((key) => state.get(key));
  const group = [...document.querySelectorAll("[data-group]")].find((item) => item.dataset.group === state.get("group"));
  const members = group && new Set(group.dataset.stores.split(","));
  return rows.filter(
    (row) =>
      (!members || members.has(row.dataset.store)) &&
      chosen.every((key) => traits.get(row)[key].includes(state.get(key))) &&
      words.every((word) => word.test(traits.get(row).text)),
  );
}

function sorted(found) {
  const sign = state.get("sort")?.startsWith("-") ? -1 : 1;
  const column = headers.findIndex((header) => header.className === state.get("sort")?.replace("-", ""));
  headers.forEach((header, at) => (header.ariaSort = at !== column ? null : sign > 0 ? "ascending" : "descending"));
  const key = ({ cells }) => cells[column].dataset.bytes ?? cells[column].textContent;
  return column < 0 ? found : found.sort((a, b) => sign * collator.compare(key(a), key(b)));
}

function showRows(limit) {
  document.querySelector("#stores tbody").replaceChildren(...table.matching.slice(0, limit));
  byId("more").hidden = table.matching.length <= limit;
}

const filterOnly = (group) => go({ ...Object.fromEntries(FILTERS.map((key) => [key, ""])), group });

function refresh(before) {
  if (!differs(before, ...FILTERS, "group", "sort")) return;
  for (const key of FILTERS) if (byId(key).value !== (state.get(key) ?? "")) byId(key).value = state.get(key) ?? "";
  table.matching = sorted(matchingRows());
  showRows((table.limit = ROWS_AT_ONCE));
  const clear = element("button", "link", "Show all");
  clear.onclick = () => filterOnly("");
  byId("count").replaceChildren(`${table.matching.length.toLocaleString("en")} of ${counted(rows.length, "store")} `);
  if (table.matching.length < rows.length) byId("count").append(clear);
}

// Spreadsheets run a cell that starts like a formula, and a tab, line end or quote could start a new cell.
function tsvCell(text) {
  const escapes = { "\t": "\\t", "\n": "\\n", "\r": "\\r", "\\": "\\\\" };
  const flat = text.replace(/[\t\n\r\\]/g, (character) => escapes[character]);
  return /^\s*[=+\-@"']/.test(flat) ? `'${flat}` : flat;
}

function exportedLabel([name, , made]) {
  const described = made.map((step) => `${headingOf(step)[0]} (${[softwareOf(step), ...parametersOf(step)].join(", ")})`);
  return `${name}: ${described.join(", then ") || "no recorded step"}`;
}

function exported(row) {
  const { maker, labels, problems } = storeOf(row);
  const [name, step, result, pixels, before, onDisk] = row.cells;
  const [, software = "", version = ""] = maker === null ? [] : headingOf(maker);
  return {
    store: name.textContent,
    step: step.firstChild.textContent,
    result: result.textContent,
    decision: row.dataset.decision,
    pixels: [...pixels.children].map((tag) => tag.textContent).join("; "),
    bytes_before: before.dataset.bytes,
    bytes_after: row.dataset.after,
    reason: row.dataset.reason,
    problems: lookUp(problems).join("; "),
    software,
    version,
    parameters: maker === null ? "" : parametersOf(maker).join("; "),
    slurm_job: new Map(maker === null ? [] : lookUp(shared[maker].details)).get("Slurm job") ?? "",
    labels: shared[labels].map(exportedLabel).join("; "),
    bytes_on_disk: onDisk.dataset.bytes,
    field: "",
  };
}

// A store's line, followed by one for each field if its jobs differ in a parameter.
function exportedLines(row) {
  const [store, whole] = [storeOf(row), exported(row)];
  const made = [...store.history, ...shared[store.labels].flatMap(([, , steps]) => steps)];
  if (!made.some((step) => shared[step].varies)) return [whole];
  const blank = Object.fromEntries(Object.keys(whole).map((key) => [key, ""]));
  const fields = imagesOf(store).map(([field, image]) => {
    const own = [...new Set(stepsOfImage(image))];
    return {
      ...blank,
      store: whole.store,
      step: own.map((step) => headingOf(step)[0]).join(" + "),
      pixels: STATES[image[0]],
      parameters: own.flatMap(parametersOf).join("; "),
      labels: image[2].map(exportedLabel).join("; "),
      field,
    };
  });
  return [whole, ...fields];
}

function exportTable() {
  const lines = [Object.keys(exported(rows[0])), ...table.matching.flatMap(exportedLines).map(Object.values)];
  const text = lines.map((cells) => `${cells.map(tsvCell).join("\t")}\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/tab-separated-values" }));
  Object.assign(element("a"), { href, download: "zarrtrail-stores.tsv" }).click();
}

if (rows.length) {
  for (const key of ["label", "software"]) {
    const names = [...new Set([...traits.values()].flatMap((found) => found[key]))].sort(collator.compare);
    byId(key).append(...names.map((name) => new Option(name, name)));
    byId(key).hidden = !names.length;
  }
  for (const key of FILTERS) byId(key).oninput = () => go({ [key]: byId(key).value }, key === "search" && state.has(key));
  for (const header of headers) header.onclick = () => go({ sort: (header.ariaSort === "ascending" ? "-" : "") + header.className });
  for (const item of document.querySelectorAll("[data-group]")) {
    item.onclick = () => {
      filterOnly(item.dataset.group);
      byId("stores").scrollIntoView({ block: "nearest" });
    };
  }
  byId("more").onclick = () => showRows((table.limit += 5 * ROWS_AT_ONCE));
  byId("export").onclick = exportTable;
  addEventListener("beforeprint", () => showRows(Infinity));
  addEventListener("afterprint", () => showRows(table.limit));
  views.push(refresh);
}
