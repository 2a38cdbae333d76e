// An output as a matrix of cells. A `painter` gives each cell its CSS class and its description.

const shareClass = (share) => (share < 0.01 ? "fail0" : share < 0.5 ? "fail1" : "fail2");

/** Failures are counted over every element, so none can hide. Only the ratios may be sampled. */
function errorPainter(picture, elements) {
  const steps = [0, 0.03, 0.1, 0.3];
  const failing = sum(picture.failing);
  const sampled = picture.rated < elements;
  const keys = [["", "Within bounds, error over allowed:"], ["level0", "0"], ["level1", "to 0.03"],
    ["level2", "to 0.1"], ["level3", "to 0.3"], ["level4", "to 1"]];
  if (picture.ratios.some((ratio, cell) => ratio === -1 && picture.failing[cell] === 0)) {
    keys.push(["unrated", "not sampled"]);
  }
  const shares = [["", "Share of a cell out of bounds:"], ["fail0", "under 1%"], ["fail1", "under 50%"], ["fail2", "50% or more"]];
  return {
    legends: failing > 0 ? [shares, keys] : [keys],
    coverage: `Out of bounds: ${countText(failing)} of ${counted(elements, "element")}, all of them checked. ` +
      (sampled
        ? `The sizes of the errors are sampled, from ${countText(picture.rated)} elements: a cell may hold larger ones.`
        : "Nothing is sampled."),
    kind(cell, size) {
      const ratio = numeric(picture.ratios[cell]);
      if (picture.failing[cell] > 0 || ratio > 1) return shareClass(picture.failing[cell] / size);
      return ratio < 0 ? "unrated" : `level${steps.filter((step) => ratio > step).length}`;
    },
    words(cell, size) {
      const ratio = picture.ratios[cell];
      const largest = `largest ${sampled ? "sampled " : ""}error ${ratioText(ratio)} times the allowed`;
      return `${countText(picture.failing[cell])} of ${countText(size)} out of bounds; ${ratio === -1 ? "not sampled" : largest}`;
    },
  };
}

function differencePainter(picture, elements) {
  const top = Math.max(0, ...picture.largest.filter(Number.isFinite));
  const steps = [top / 1000, top / 30, top / 3];
  const keys = [["", "Largest difference in a cell:"], ["level0", "same bits"],
    ...(top > 0 ? [...steps, top] : [0]).map((step, i) => [`level${i + 1}`, `to ${numberText(step)}`])];
  if (picture.nonfinite > 0) keys.push(["fail2", "NaN or infinite"]);
  return {
    legends: [keys],
    coverage: `Differing: ${countText(sum(picture.differing))} of ${counted(elements, "element")}. Nothing is sampled.`,
    kind(cell) {
      const gap = numeric(picture.largest[cell]);
      if (picture.differing[cell] === 0) return "level0";
      return Number.isFinite(gap) ? `level${1 + steps.filter((step) => gap > step).length}` : "fail2";
    },
    words: (cell, size) =>
      `${countText(picture.differing[cell])} of ${countText(size)} differ, by up to ${numberText(picture.largest[cell])}`,
  };
}

/** One direction of the map: the axes that it flattens, cut into cells of `step` elements. */
class MapSide {
  constructor(shape, firstAxis, length, step) {
    Object.assign(this, { shape, firstAxis, length, step, cells: Math.ceil(length / step) });
  }

  size(cell) {
    return Math.min(this.step, this.length - cell * this.step);
  }

  start(cell) {
    return indexText(cell * this.step, this.shape);
  }

  span(cell) {
    const last = indexText(cell * this.step + this.size(cell) - 1, this.shape);
    return this.size(cell) > 1 ? `${this.start(cell)} to ${last}` : last;
  }

  get name() {
    const axes = this.shape.map((_, i) => this.firstAxis + i);
    return axes.length === 1 ? `axis ${axes[0]}` : `axes ${axes.join(", ")}`;
  }

  get labelWidth() {
    return this.shape.length === 0 ? 0 : 6.4 * indexText(this.length - 1, this.shape).length;
  }

  /** The cells to label, at least `room` pixels apart. */
  ticks(pixels, room) {
    const every = 2 ** Math.max(Math.ceil(Math.log2(room / pixels)), 0);
    return this.shape.length === 0 ? [] : [...Array(this.cells).keys()].filter((cell) => cell % every === 0);
  }
}

function heatMap(detail, painter, available) {
  const { shape, grid, focus } = detail;
  const down = new MapSide(shape.slice(0, grid.split), 0, grid.height, grid.cell_height);
  const across = new MapSide(shape.slice(grid.split), grid.split, grid.width, grid.cell_width);
  const [left, top] = [Math.max(down.labelWidth + 10, 8), down.shape.length > 0 ? 22 : 8];
  const w = clamp((available - left - 8) / across.cells, 1, 48);
  const h = clamp(288 / down.cells, 9, 32);
  const bottom = top + h * down.cells;
  const sizeAt = (row, column) => down.size(row) * across.size(column);

  const parts = [];
  for (let cell = 0; cell < down.cells * across.cells; ++cell) {
    const [row, column] = [Math.floor(cell / across.cells), cell % across.cells];
    const kind = painter.kind(cell, sizeAt(row, column));
    parts.push(svg("rect", { class: `cell ${kind}`, x: left + column * w, y: top + row * h, width: w, height: h }));
  }
  for (const row of down.ticks(h, 22)) parts.push(label(left - 5, top + (row + 0.5) * h + 4, "end", down.start(row)));
  for (const column of across.ticks(w, across.labelWidth + 12)) {
    const x = left + column * w;
    if (x + across.labelWidth > available) break;
    parts.push(line("cursor", x, bottom, x, bottom + 4), label(x, bottom + 15, "start", across.start(column)));
  }
  if (down.shape.length > 0) parts.push(label(0, 11, "start", `${down.name} ↓`));
  parts.push(label(left, bottom + 30, "start", shape.length > 0 ? `${across.name} →` : "a scalar"));

  const readout = html("p", { id: "map-readout", class: "faint readout" });
  const describe = (row, column) => {
    const where = [[down, row], [across, column]].filter(([side]) => side.shape.length > 0);
    const place = where.map(([side, cell]) => `${side.name} at ${side.span(cell)}`).join("; ");
    readout.textContent = `Cell${place && " of "}${place}: ${painter.words(row * across.cells + column, sizeAt(row, column))}.`;
  };
  if (focus !== null) {
    const row = Math.floor(Math.floor(focus / grid.width) / down.step);
    const column = Math.floor((focus % grid.width) / across.step);
    parts.push(svg("rect", { class: "ring", x: left + column * w - 2, y: top + row * h - 2, width: w + 4, height: h + 4, rx: 3 }));
    describe(row, column);
  }

  const picture = svg("svg", { id: "map", class: w < 7 ? "dense" : "", width: available, height: bottom + 36, role: "img", "aria-label": painter.coverage }, parts);
  picture.onmousemove = (event) => {
    const [x, y] = pointer(event, picture);
    const [row, column] = [Math.floor((y - top) / h), Math.floor((x - left) / w)];
    if (row >= 0 && row < down.cells && column >= 0 && column < across.cells) describe(row, column);
  };
  const cellSize = down.step * across.step;
  const cells = cellSize === 1 ? "A cell is one element." : `A cell is up to ${countText(cellSize)} elements.`;
  return [
    html("p", { id: "coverage", class: "faint" }, `${painter.coverage} ${cells}`),
    picture, ...painter.legends.map(legend), readout,
  ];
}
