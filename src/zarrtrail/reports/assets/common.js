// The page's data, and the one way in which it becomes elements: as text, never as markup.

const byId = (id) => document.getElementById(id);
const { stores, steps, shared } = JSON.parse(byId("details-data").textContent);
// `served` has the name of each store on the server, and is null in a saved page.
const { thumbnails, layers, served } = JSON.parse(byId("pictures-data").textContent);
const rows = [...document.querySelectorAll("#stores tbody tr")];
const storeOf = (row) => stores[row.dataset.store];
const nameOf = (row) => row.cells[0].textContent;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat(2).filter(Boolean));
  return made;
}

// Text as one word of a shell's command.
const shellWord = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const lookUp = (numbers) => numbers.map((number) => shared[number]);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function definitions(pairs) {
  const items = pairs.map(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  return items.length ? element("dl", "", items) : null;
}

function swatch(className, text, colour) {
  const mark = element("i", className);
  if (colour) mark.style.background = colour;
  return element("span", "", mark, text);
}

function copyable(purpose, content) {
  const button = element("button", "", "Copy");
  button.onclick = () => {
    getSelection().selectAllChildren(content);
    // The clipboard API is absent from pages that are served without TLS or embedded in another report.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  };
  return element("div", content.matches("code") ? "command" : "methods", element("span", "", purpose), content, button);
}

// A step holds the numbers of shared values.
const headingOf = (number) => shared[shared[number].heading];
const parametersOf = (number) => lookUp(shared[number].parameters).map((pair) => pair.join("="));
const softwareOf = (number) => headingOf(number).slice(1, 3).join(" ").trim();

function stepBody(number) {
  const step = shared[number];
  const lists = [["Parameters", step.parameters], ["Inputs", step.inputs]].filter(([, numbers]) => numbers.length);
  return [definitions(lookUp(step.details)), ...lists.map(([name, numbers]) => [element("h4", "", name), definitions(lookUp(numbers))])];
}

function stepItem(number, brief = false) {
  const { jobs } = shared[number];
  const facts = [softwareOf(number), jobs > 1 && counted(jobs, "job"), brief && parametersOf(number).join(", ")];
  const title = element("b", "", headingOf(number)[0]);
  return element("details", "", element("summary", "", title, element("small", "", facts.filter(Boolean).join(" · "))), stepBody(number));
}
