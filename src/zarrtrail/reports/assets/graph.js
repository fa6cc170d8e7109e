// The lineage graph, shrunk to fit the screen while it stays legible.

const SMALLEST_ZOOM = 0.7;
const graph = document.querySelector(".graph");

function fitGraph() {
  const fitting = (graph.parentElement.clientWidth - 1) / parseInt(graph.style.width);
  graph.style.setProperty("--zoom", Math.max(SMALLEST_ZOOM, Math.min(1, fitting)));
}

addEventListener("resize", fitGraph);
fitGraph();
showState();
