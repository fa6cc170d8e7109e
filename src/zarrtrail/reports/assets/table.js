// Sorting, filtering and exporting the table of stores.

const ROWS_AT_ONCE = 100;
const collator = new Intl.Collator("en", { numeric: true });
const headers = [...document.querySelectorAll("#stores th")];
const searchText = new Map(
  rows.map((row) => {
    const texts = [...row.cells].map((cell) => cell.textContent);
    return [row, [...texts, ...stores[row.dataset.store].problems].join("\n").toLowerCase()];
  }),
);
const view = { sorted: rows, matching: rows, limit: ROWS_AT_ONCE, card: null };

function refresh(limit = ROWS_AT_ONCE) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const state = byId("state").value;
  view.limit = limit;
  view.matching = view.sorted.filter(
    (row) =>
      (!state || row.classList.contains(state)) &&
      (!view.card || view.card.has(row.dataset.store)) &&
      words.every((word) => searchText.get(row).includes(word)),
  );
  document.querySelector("#stores tbody").replaceChildren(...view.matching.slice(0, limit));
  byId("more").hidden = view.matching.length <= limit;
  const clear = element("button", "link", "Show all");
  clear.onclick = () => filterByCard(null);
  byId("count").replaceChildren(`${view.matching.length.toLocaleString("en")} of ${counted(rows.length, "store")} `);
  if (view.matching.length < rows.length) byId("count").append(clear);
}

function filterByCard(card) {
  view.card = card && new Set(card.dataset.stores.split(","));
  byId("search").value = byId("state").value = "";
  refresh();
  byId("stores").scrollIntoView({ block: "nearest" });
}

function sortBy(header, column) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  headers.forEach((other) => other.removeAttribute("aria-sort"));
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = ({ cells }) => cells[column].dataset.bytes ?? cells[column].textContent;
  view.sorted = [...view.sorted].sort((a, b) => sign * collator.compare(key(a), key(b)));
  refresh();
}

// Spreadsheets run a cell that starts like a formula, and a tab, line end or quote could start a new cell.
function tsvCell(text) {
  const escapes = { "\t": "\\t", "\n": "\\n", "\r": "\\r", "\\": "\\\\" };
  const flat = text.replace(/[\t\n\r\\]/g, (character) => escapes[character]);
  return /^\s*[=+\-@"']/.test(flat) ? `'${flat}` : flat;
}

function exported(row) {
  const store = stores[row.dataset.store];
  const maker = shared[store.maker];
  const [name, step, result, pixels, before, after, reason] = row.cells;
  const [, software = "", version = ""] = maker ? shared[maker.heading] : [];
  const details = new Map(maker ? lookUp(maker.details) : []);
  return {
    store: name.textContent,
    step: step.textContent,
    result: result.textContent,
    decision: row.dataset.decision,
    pixels: pixels.textContent,
    bytes_before: before.dataset.bytes,
    bytes_after: after.dataset.bytes,
    reason: reason.textContent,
    problems: store.problems.join("; "),
    software,
    version,
    parameters: maker?.parameters.length ? lookUp(maker.parameters).map((pair) => pair.join("=")).join("; ") : "",
    slurm_job: details.get("Slurm job") ?? "",
  };
}

function exportTable() {
  const lines = [Object.keys(exported(rows[0])), ...view.matching.map((row) => Object.values(exported(row)))];
  const text = lines.map((cells) => `${cells.map(tsvCell).join("\t")}\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/tab-separated-values" }));
  Object.assign(element("a"), { href, download: "zarrtrail-stores.tsv" }).click();
}

headers.forEach((header, column) => (header.onclick = () => sortBy(header, column)));
byId("search").oninput = byId("state").onchange = () => refresh();
byId("more").onclick = () => refresh(view.limit + 5 * ROWS_AT_ONCE);
byId("export").onclick = exportTable;
refresh();
