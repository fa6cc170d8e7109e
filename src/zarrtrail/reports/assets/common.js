// The page's data, and the one way in which it becomes elements: as text, never as markup.

const byId = (id) => document.getElementById(id);
const { stores, shared } = JSON.parse(byId("details-data").textContent);
const pictures = JSON.parse(byId("pictures-data").textContent);
const rows = [...document.querySelectorAll("#stores tbody tr")];
const rowOf = new Map(rows.map((row) => [Number(row.dataset.store), row]));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter(Boolean));
  return made;
}

const lookUp = (numbers) => numbers.map((number) => shared[number]);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
