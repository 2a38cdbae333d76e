// Error over allowed error along the layers, above a strip of their verdicts.

// Margins and heights, in pixels. The decades above the allowed error have a scale of their own, so
// that one gross fault does not flatten the noise of the other layers.
const CHART = { left: 72, right: 10, top: 12, high: 34, allowed: 100, low: 180, exact: 200, strip: 214, end: 256 };

/** The lowest and highest decade that the ratios need, limited to -4 and 8. */
function chartDecades() {
  let [least, most] = [0.01, 10];
  for (const layer of layers) {
    for (const side of sides) {
      const ratio = numeric(layer[side].ratio);
      if (ratio > 0 && Number.isFinite(ratio)) {
        [least, most] = [Math.min(least, ratio), Math.max(most, ratio)];
      }
    }
  }
  return [Math.max(Math.floor(Math.log10(least)), -4), Math.min(Math.ceil(Math.log10(most)), 8)];
}

function stripClass(layer) {
  if (fails(layer)) return "failed";
  return { identical: "same", rounding: "passed" }[layer.verdict] ?? "skipped";
}

function markPath(side, x, y, r) {
  if (side === "replay") return `M${x - r},${y}l${r},${-r}l${r},${r}l${-r},${r}z`;
  return `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`;
}

class Chart {
  constructor(choose) {
    this.choose = choose;
    [this.least, this.most] = chartDecades();
    const strip = [["same", "identical"], ["passed", "rounding"], ["skipped", "incomplete"], ["failed", "fault"]];
    const estimated = layers.some((layer) => sides.some((side) => layer[side].at_least));
    byId("chart-legend").append(legend([
      ...sides.map((side) => [side, side]),
      ...(estimated ? [["", "hollow: at least this, by the stored finding"]] : []),
      ["", "Strip:"],
      ...strip,
    ]));
  }

  x(index) {
    return CHART.left + (index + 0.5) * this.step;
  }

  y(ratio) {
    if (ratio === 0) return CHART.exact;
    if (!Number.isFinite(ratio)) return CHART.top;
    const [decades, edge] = ratio > 1 ? [this.most, CHART.high] : [this.least, CHART.low];
    return CHART.allowed + clamp(Math.log10(ratio) / decades, 0, 1) * (edge - CHART.allowed);
  }

  axes(right) {
    const { left, top, exact, strip, end } = CHART;
    const parts = [svg("rect", { class: "beyond", x: left, y: 0, width: right - left, height: this.y(1) })];
    const level = (y, words, kind = "gridline") =>
      parts.push(line(kind, left, y, right, y), label(left - 6, y + 4, "end", words));
    level(top, "∞, no value");
    level(exact, "exact");
    const every = Math.ceil(this.most / 4);
    for (let decade = this.least; decade <= this.most; ++decade) {
      if (decade === 0) level(this.y(1), "allowed", "limit");
      else if (decade < 0 || decade % every === 0) level(this.y(10 ** decade), numberText(10 ** decade));
    }
    let gap = 1;
    for (let i = 0; gap * this.step < 48; ++i) gap = [1, 2, 5][i % 3] * 10 ** Math.floor(i / 3);
    for (let number = gap; number <= layers.length; number += gap) {
      const x = this.x(number - 1);
      parts.push(label(x, strip + 25, x > right - 10 ? "end" : "middle", String(number)));
    }
    parts.push(label(left - 6, strip + 9, "end", "verdict"), label((left + right) / 2, end - 3, "middle", "layer"));
    return parts;
  }

  /** Failed and incomplete layers are drawn last, and never thinner than three pixels. */
  strip() {
    const paths = { same: "", passed: "", skipped: "", failed: "" };
    for (let first = 0, end = 1; first < layers.length; ++end) {
      const kind = stripClass(layers[first]);
      if (end < layers.length && stripClass(layers[end]) === kind) continue;
      const width = Math.max((end - first) * this.step, kind === "same" ? 0 : kind === "passed" ? 1 : 3);
      paths[kind] += `M${this.x((first + end - 1) / 2) - width / 2},${CHART.strip}h${width}v10h${-width}z`;
      first = end;
    }
    return Object.entries(paths).map(([kind, d]) => svg("path", { class: `marks ${kind}`, d }));
  }

  marks(side) {
    const paths = { marks: "", hollow: "" };
    const shift = report.two_sides ? Math.min(this.step / 5, 5) * (side === "capture" ? -1 : 1) : 0;
    layers.forEach((layer, index) => {
      const known = layer[side];
      if (known.ratio === null && !fails(known)) return;
      const y = this.y(known.ratio === null ? Infinity : numeric(known.ratio));
      const size = fails(known) ? 5 : clamp(this.step / 2, 1.3, 4);
      paths[known.at_least ? "hollow" : "marks"] += markPath(side, this.x(index) + shift, y, size);
    });
    return Object.entries(paths).map(([kind, d]) => svg("path", { class: `${kind} ${side}`, d }));
  }

  /** The layer under the pointer. A failed or incomplete layer within 6 pixels is preferred. */
  layerAt(x) {
    const nearest = clamp(Math.floor((x - CHART.left) / this.step), 0, layers.length - 1);
    for (const wanted of [fails, (layer) => layer.verdict === "incomplete"]) {
      for (let away = 0; away * this.step <= 6; ++away) {
        const found = [nearest - away, nearest + away].find((i) => layers[i] && wanted(layers[i]));
        if (found !== undefined) return found;
      }
    }
    return nearest;
  }

  describe(index) {
    const layer = layers[index];
    const ratios = sides.map((side) => `${side} ${sideRatioText(layer[side])}`).join(", ");
    byId("chart-readout").replaceChildren(
      `Layer ${index + 1}, `, html("span", { class: "name" }, layer.name), `: ${layer.verdict}; ${ratios}`);
  }

  draw() {
    const width = byId("chart").clientWidth;
    const right = width - CHART.right;
    this.step = Math.max(right - CHART.left, 1) / layers.length;
    this.cursor = line("cursor", 0, 0, 0, CHART.strip);
    const picture = svg("svg", { width, height: CHART.end, role: "img", "aria-label": "Error over allowed error by layer" },
      this.axes(right), this.strip(), this.cursor, sides.flatMap((side) => this.marks(side)));
    picture.onclick = (event) => this.choose(this.layerAt(pointer(event, picture)[0]));
    picture.onmousemove = (event) => this.describe(this.layerAt(pointer(event, picture)[0]));
    picture.onmouseleave = () => this.describe(this.chosen);
    byId("chart").replaceChildren(picture);
  }

  show(index) {
    this.chosen = index;
    this.cursor.setAttribute("transform", `translate(${this.x(index)})`);
    this.describe(index);
  }
}
