// The lineage graph: shrunk to fit while it stays legible, and a filter for the table.

const SMALLEST_ZOOM = 0.7;
const graph = document.querySelector(".graph");

function fitGraph() {
  const fitting = (graph.parentElement.clientWidth - 1) / parseInt(graph.style.width);
  graph.style.zoom = Math.max(SMALLEST_ZOOM, Math.min(1, fitting));
}

graph.querySelectorAll("[data-stores]").forEach((card) => (card.onclick = () => filterByCard(card)));
addEventListener("resize", fitGraph);
fitGraph();
