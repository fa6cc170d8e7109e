// What is chosen and filtered stands in the URL after `#`, so that a link, a reload and Back show the same.

let state = null;
const views = []; // each is called with the state before, whenever the state changes

function showState() {
  const before = state;
  state = new URLSearchParams(location.hash.slice(1));
  if (`${before}` !== `${state}`) views.forEach((view) => view(before));
}

const differs = (before, ...keys) => !before || keys.some((key) => before.get(key) !== state.get(key));

// With `replace`, as for each letter that is typed, Back does not stop here.
function go(changes, replace = false) {
  const next = new URLSearchParams(state);
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  if (`${next}` === `${state}`) return;
  // An empty fragment would scroll to the top.
  location[replace ? "replace" : "assign"](`#${`${next}` || "&"}`);
  showState();
}

addEventListener("hashchange", showState);
for (const button of document.querySelectorAll("[data-section]")) {
  button.onclick = () => moveTo(byId(button.dataset.section));
}

// The keyboard goes on from the place that the page has moved to.
function moveTo(section) {
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

addEventListener("beforeprint", () => document.querySelector("#problems details")?.setAttribute("open", ""));
