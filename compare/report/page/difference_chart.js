// The difference between the sides along the layers, which shows how rounding grows.

// Heights, in pixels. The log scale lies between `high` and `low`.
const GROWTH = { steps: 10, top: 26, high: 46, low: 190, unknown: 208, equal: 224, unpaired: 242, floor: 252, end: 284 };

// A layer's `difference` is a number, "inf" for a NaN on one side only, "equal" or "unknown". It has
// none unless both sides ran it, or it makes a final output that both have.
const differs = (layer) => layer.difference !== undefined && layer.difference !== "equal";

/** The lowest and highest decade of the scale. The smallest tenth may lie below it, since a mask's
 * huge values make a few differences tiny. */
function differenceDecades() {
  const sizes = Float64Array.from(layers.map((layer) => layer.difference).filter((x) => x > 0)).sort();
  if (sizes.length === 0) return [-8, 0];
  const decade = (size) => Math.floor(Math.log10(size));
  const highest = decade(sizes.at(-1)) + 1;
  const lowest = Math.max(decade(sizes[0]), decade(sizes[Math.floor(sizes.length / 10)]) - 1);
  return [Math.min(lowest, highest - 2), highest];
}

function differenceText({ difference, sampled, only_in }) {
  if (difference === undefined) return only_in ? `only in the ${only_in}` : "not compared";
  if (typeof difference === "number") return `differs by ${numberText(difference)} of the norm${sampled ? ", in a sample" : ""}`;
  return {
    equal: "equal bits",
    unknown: "the bits differ, but a bundle lacks the values",
    inf: "NaN or infinite on one side only",
  }[difference];
}

class DifferenceChart extends LayerChart {
  constructor(choose) {
    super("growth", choose, { title: "Difference between the sides by layer", floor: GROWTH.floor, height: GROWTH.end });
    [this.least, this.most] = differenceDecades();
    this.heights = layers.map((layer) => this.y(layer.difference) ?? (layer.only_in && this.unpairedY(layer.only_in)));
    this.loneSides = sides.filter((side) => layers.some((layer) => layer.only_in === side));
    byId("growth-card").hidden = false;
    byId("growth-legend").append(legend([
      ["differing", "norm of the difference over the norm of the output"],
      ["same", "equal bits"],
      ...this.loneSides.map((side) => [side, `only in the ${side}`]),
      ...(layers.some(fails) ? [["failed", "fails"]] : []),
    ]));
  }

  y(difference) {
    if (typeof difference !== "number") return { ...GROWTH, inf: GROWTH.top }[difference];
    const share = (Math.log10(difference) - this.least) / (this.most - this.least);
    return GROWTH.low + clamp(share, 0, 1) * (GROWTH.high - GROWTH.low);
  }

  unpairedY(side) {
    return GROWTH.unpaired + (side === "capture" ? -4 : 4);
  }

  axes() {
    const parts = this.level(GROWTH.equal, "equal bits");
    if (this.heights.includes(GROWTH.top)) parts.push(...this.level(GROWTH.top, "NaN, ∞"));
    if (this.heights.includes(GROWTH.unknown)) parts.push(...this.level(GROWTH.unknown, "unknown"));
    if (this.loneSides.length > 0) parts.push(...this.level(GROWTH.unpaired, "unpaired"));
    const every = Math.ceil((this.most - this.least) / 9);
    const isCut = layers.some((layer) => layer.difference < 10 ** this.least);
    for (let decade = this.least; decade <= this.most; decade += every) {
      const words = (isCut && decade === this.least ? "≤ " : "") + numberText(10 ** decade);
      parts.push(...this.level(this.y(10 ** decade), words));
    }
    return parts;
  }

  /** Where steps are short, only some get a line, and fewer a label. */
  steps() {
    const parts = [];
    let [step, lineAt, labelAt] = [undefined, -Infinity, -Infinity];
    layers.forEach((layer, index) => {
      if (layer.step === undefined || layer.step === step) return;
      step = layer.step;
      const x = this.x(index - 0.5);
      if (x - lineAt < 32) return;
      lineAt = x;
      parts.push(line("boundary", x, 0, x, GROWTH.floor));
      if (x - labelAt < 64 || x > this.right - 50) return;
      labelAt = x;
      parts.push(label(x + 4, GROWTH.steps, "start", `step ${step}`));
    });
    return parts;
  }

  marks() {
    const marks = Object.fromEntries(["same", "differing", ...this.loneSides, "failed"].map((kind) => [kind, new Marks(kind)]));
    layers.forEach((layer, index) => {
      if (this.heights[index] === undefined) return;
      const kind = fails(layer) ? "failed" : differs(layer) ? "differing" : layer.only_in ?? "same";
      marks[kind].add(this.x(index), this.heights[index], fails(layer) ? 4 : clamp(this.step / 2, 1.5, 4));
    });
    return Object.entries(marks).map(([kind, all]) => all.path(`marks ${kind}`));
  }

  /** The layers that the report names. Each label has a row of its own, just above the floor. */
  landmarks() {
    return report.landmarks.flatMap(({ layer, kind, words }, row) => {
      const x = this.x(layer);
      const isLeft = x < (CHART_MARGIN.left + this.right) / 2;
      const y = GROWTH.low - 6 - 15 * row;
      return svg("g", { class: `landmark ${kind}` },
        line("", x, GROWTH.steps + 4, x, GROWTH.floor), label(x + (isLeft ? 6 : -6), y, isLeft ? "start" : "end", words));
    });
  }

  parts() {
    return [...this.axes(), ...this.steps(), ...this.marks(), ...this.landmarks()];
  }

  /** A landmark under the pointer, or else the nearest mark within 6 pixels to the left or right. */
  layerAt(x, y) {
    const landmark = report.landmarks.find(({ layer }) => Math.abs(this.x(layer) - x) <= 3);
    if (landmark) return landmark.layer;
    let [best, shortest] = [this.nearest(x), Infinity];
    for (let index = this.nearest(x - 6); index <= this.nearest(x + 6); ++index) {
      const distance = Math.hypot(this.x(index) - x, this.heights[index] - y);
      if (distance < shortest) [best, shortest] = [index, distance];
    }
    return best;
  }

  words(layer) {
    return `${layer.step === undefined ? "" : `, in step ${layer.step}`}: ${differenceText(layer)}`;
  }
}
