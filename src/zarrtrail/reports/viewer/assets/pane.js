// One picture that can be panned and zoomed: an image's tiles, with a layer of outlines for each label.

import { address, request } from "./choices.js";

const FINEST_OUTLINE = 1 / 8; // of a pixel, so that outlines stay thin however far one zooms in
const MOST_FIRST_TILES = 4;

// Stripes and the cause, which nobody takes for background or for a place without objects.
function mark(context, cause) {
  const { width, height } = context.canvas;
  context.fillStyle = "#5a101099";
  context.fillRect(0, 0, width, height);
  context.strokeStyle = "#ff3030";
  context.lineWidth = 6;
  for (let x = -height; x < width; x += 48) context.stroke(new Path2D(`M${x},0 l${height},${height}`));
  context.fillStyle = "#fff";
  context.font = "bold 18px sans-serif";
  const lines = ["Cannot be read", ...(cause.match(/.{1,44}(\s|$)|\S{44}/g) ?? []).slice(0, 8)];
  lines.forEach((line, number) => context.fillText(line, 12, 28 + 24 * number, width - 24));
}

// `finest` and `coarsest` are in pixels of the image for each point of a tile.
function tileSource(field, { query, finest, coarsest }, onTrouble) {
  const [width, height] = [field.width / finest, field.height / finest];
  const maxLevel = Math.ceil(Math.log2(Math.max(width, height, 2)));
  const source = new OpenSeadragon.TileSource({
    width,
    height,
    tileSize: field.tile,
    maxLevel,
    minLevel: Math.max(0, maxLevel - Math.log2(coarsest / finest)),
  });
  source.hasTransparency = () => true;
  source.getTileUrl = (level, column, row) => address("tile", { ...query, column, row, step: finest * 2 ** (maxLevel - level) });
  source.downloadTileAbort = (job) => job.userData.stopping.abort();
  source.downloadTileStart = async (job) => {
    const { signal } = (job.userData.stopping = new AbortController());
    const context = document.createElement("canvas").getContext("2d");
    try {
      const picture = await createImageBitmap(await (await request(job.src, signal)).blob());
      Object.assign(context.canvas, { width: picture.width, height: picture.height });
      context.drawImage(picture, 0, 0);
    } catch (error) {
      if (signal.aborted) return;
      const { width, height } = job.tile.sourceBounds;
      Object.assign(context.canvas, { width: Math.ceil(width), height: Math.ceil(height) });
      mark(context, error.message);
      onTrouble(error.message);
    }
    job.finish(context, null, "context2d");
  };
  return source;
}

export class Pane {
  #layers = new Map(); // by what they show
  #field = null;
  part = null; // of an input: where its result lies in it, along x and y

  constructor(parent, { onMove, onTrouble }) {
    this.figure = parent.appendChild(document.createElement("figure"));
    this.caption = this.figure.appendChild(document.createElement("figcaption"));
    const element = this.figure.appendChild(document.createElement("div"));
    element.className = "picture";
    this.onTrouble = onTrouble;
    this.viewer = OpenSeadragon({
      element,
      drawer: "canvas",
      showNavigationControl: false,
      imageSmoothingEnabled: false,
      immediateRender: true,
      preserveViewport: true,
      animationTime: 0.2,
      maxZoomPixelRatio: 8,
      minPixelRatio: 0.7,
      imageLoaderLimit: 4,
      timeout: 600_000,
      subPixelRoundingForTransparency: OpenSeadragon.SUBPIXEL_ROUNDING_OCCURRENCES.ALWAYS,
    });
    // The library would hide seams by stretching each tile, which moves pixels. The rounding above does not.
    this.viewer.drawer.minimumOverlapRequired = () => false;
    this.viewer.addHandler("animation", () => onMove(this, false));
    this.viewer.addHandler("animation-finish", () => onMove(this, true));
  }

  get #height() {
    return this.#field.height / this.#field.width;
  }

  #span(letter) {
    const [start, end] = this.part?.[letter] ?? [0, 1];
    return { start, length: end - start };
  }

  // The centre and the width of what is shown, as parts of the result's sides.
  get view() {
    const { viewport } = this.viewer;
    const centre = viewport.getCenter(true);
    const [x, y] = [this.#span("x"), this.#span("y")];
    return [(centre.x - x.start) / x.length, (centre.y / this.#height - y.start) / y.length, 1 / viewport.getZoom(true) / x.length];
  }

  set view([across, down, width]) {
    const [x, y] = [this.#span("x"), this.#span("y")];
    const centre = new OpenSeadragon.Point(x.start + across * x.length, (y.start + down * y.length) * this.#height);
    this.viewer.viewport.zoomTo(1 / (width * x.length), null, true).panTo(centre, true);
  }

  get wholeView() {
    return [0.5, 0.5, Math.max(1, this.#height * this.viewer.viewport.getAspectRatio())];
  }

  get actualView() {
    const [x, y] = this.view;
    return [x, y, this.viewer.viewport.getContainerSize().x / this.#field.width];
  }

  // An image without smaller levels opens on its centre, as all of it would take long to read.
  get firstView() {
    const affordable = (Math.sqrt(MOST_FIRST_TILES) * this.#field.tile * this.#field.coarsest) / this.#field.width;
    const isCheap = affordable >= Math.max(1, this.#height);
    return isCheap ? this.wholeView : [0.5, 0.5, Math.min(affordable, this.wholeView[2])];
  }

  // Shows a field with these channels and labels. Layers that stay the same are not fetched again.
  show(field, query, mix, labels) {
    this.#field = field;
    const wanted = [
      { query: { ...query, mix: JSON.stringify(mix) }, finest: 1, coarsest: field.coarsest },
      ...labels.map((label) => ({ query: { ...query, label }, finest: FINEST_OUTLINE, coarsest: field.labels[label].coarsest })),
    ];
    const before = this.#layers;
    this.#layers = new Map();
    wanted.forEach((layer, index) => {
      const key = JSON.stringify(layer.query);
      this.#layers.set(key, before.get(key) ?? this.#add(tileSource(field, layer, this.onTrouble), index === 0));
    });
    for (const [key, layer] of before) if (!this.#layers.has(key)) this.#remove(layer);
  }

  #add(tileSource, isImage) {
    return new Promise((resolve) => {
      const place = isImage ? { index: 0 } : {};
      this.viewer.addTiledImage({ tileSource, width: 1, ...place, success: ({ item }) => resolve(item) });
    });
  }

  #remove(layer) {
    layer.then((item) => this.viewer.world.removeItem(item));
  }

  clear() {
    this.#layers.forEach((layer) => this.#remove(layer));
    this.#layers = new Map();
  }

  async isLoaded() {
    return (await Promise.all(this.#layers.values())).every((item) => item.getFullyLoaded());
  }
}
