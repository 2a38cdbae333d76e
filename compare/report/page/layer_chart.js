// What the charts along the layers share: their horizontal axis, their cursor and the pointer.

const CHART_MARGIN = { left: 72, right: 10 };

function markPath(side, x, y, r) {
  if (side === "replay") return `M${x - r},${y}l${r},${-r}l${r},${r}l${-r},${r}z`;
  return `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`;
}

/** One path of many marks. Of those that would lie on the same two pixels, it has only the first. */
class Marks {
  constructor(side) {
    this.side = side;
    this.paths = new Map();
  }

  add(x, y, size) {
    const place = ((x >> 1) * 1024 + (y >> 1)) * 8 + Math.round(size);
    if (!this.paths.has(place)) this.paths.set(place, markPath(this.side, x, y, size));
  }

  path(kind) {
    return svg("path", { class: kind, d: [...this.paths.values()].join("") });
  }
}

/** A subclass has parts(), layerAt(x, y) and words(layer). Its marks end at `floor`. */
class LayerChart {
  constructor(id, choose, { title, floor, height }) {
    Object.assign(this, { id, choose, title, floor, height });
  }

  x(index) {
    return CHART_MARGIN.left + (index + 0.5) * this.step;
  }

  nearest(x) {
    return clamp(Math.floor((x - CHART_MARGIN.left) / this.step), 0, layers.length - 1);
  }

  level(y, words, kind = "gridline") {
    return [line(kind, CHART_MARGIN.left, y, this.right, y), label(CHART_MARGIN.left - 6, y + 4, "end", words)];
  }

  layerAxis() {
    const parts = [label((CHART_MARGIN.left + this.right) / 2, this.height - 3, "middle", "layer")];
    let gap = 1;
    for (let i = 0; gap * this.step < 24 + 8 * String(layers.length).length; ++i) gap = [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3);
    for (let number = gap; number <= layers.length; number += gap) {
      const x = this.x(number - 1);
      parts.push(label(x, this.height - 17, x > this.right - 10 ? "end" : "middle", String(number)));
    }
    return parts;
  }

  describe(index) {
    const layer = layers[index];
    byId(`${this.id}-readout`).replaceChildren(
      `Layer ${index + 1}, `, html("span", { class: "name" }, layer.name), this.words(layer));
  }

  draw() {
    const width = byId(this.id).clientWidth;
    this.right = width - CHART_MARGIN.right;
    this.step = Math.max(this.right - CHART_MARGIN.left, 1) / layers.length;
    this.cursor = line("cursor", 0, 0, 0, this.floor);
    const picture = svg("svg", { width, height: this.height, role: "img", "aria-label": this.title },
      this.parts(), this.layerAxis(), this.cursor);
    picture.onclick = (event) => this.choose(this.layerAt(...pointer(event, picture)));
    picture.onmousemove = (event) => this.describe(this.layerAt(...pointer(event, picture)));
    picture.onmouseleave = () => this.describe(this.chosen);
    byId(this.id).replaceChildren(picture);
  }

  show(index) {
    this.chosen = index;
    this.cursor.setAttribute("transform", `translate(${this.x(index)})`);
    this.describe(index);
  }
}
