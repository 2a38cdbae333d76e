// Error over allowed error along the layers, above a strip of their verdicts.

// Heights, in pixels. The decades above the allowed error have a scale of their own, so
// that one gross fault does not flatten the noise of the other layers.
const CHART = { top: 12, high: 34, allowed: 100, low: 180, exact: 200, strip: 214, end: 256 };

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

class ErrorChart extends LayerChart {
  constructor(choose) {
    super("chart", choose, { title: "Error over allowed error by layer", floor: CHART.strip, height: CHART.end });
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

  y(ratio) {
    if (ratio === 0) return CHART.exact;
    if (!Number.isFinite(ratio)) return CHART.top;
    const [decades, edge] = ratio > 1 ? [this.most, CHART.high] : [this.least, CHART.low];
    return CHART.allowed + clamp(Math.log10(ratio) / decades, 0, 1) * (edge - CHART.allowed);
  }

  axes() {
    const { top, exact, strip } = CHART;
    const { left } = CHART_MARGIN;
    const parts = [svg("rect", { class: "beyond", x: left, y: 0, width: this.right - left, height: this.y(1) })];
    const level = (...given) => parts.push(...this.level(...given));
    level(top, "∞, no value");
    level(exact, "exact");
    const every = Math.ceil(this.most / 4);
    for (let decade = this.least; decade <= this.most; ++decade) {
      if (decade === 0) level(this.y(1), "allowed", "limit");
      else if (decade < 0 || decade % every === 0) level(this.y(10 ** decade), numberText(10 ** decade));
    }
    parts.push(label(left - 6, strip + 9, "end", "verdict"));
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
    const marks = { marks: new Marks(side), hollow: new Marks(side) };
    const shift = report.two_sides ? Math.min(this.step / 5, 5) * (side === "capture" ? -1 : 1) : 0;
    layers.forEach((layer, index) => {
      const known = layer[side];
      if (known.ratio === null && !fails(known)) return;
      const y = this.y(known.ratio === null ? Infinity : numeric(known.ratio));
      const size = fails(known) ? 5 : clamp(this.step / 2, 1.3, 4);
      marks[known.at_least ? "hollow" : "marks"].add(this.x(index) + shift, y, size);
    });
    return Object.entries(marks).map(([kind, all]) => all.path(`${kind} ${side}`));
  }

  parts() {
    return [...this.axes(), ...this.strip(), ...sides.flatMap((side) => this.marks(side))];
  }

  /** The layer under the pointer. A failed or incomplete layer within 6 pixels is preferred. */
  layerAt(x) {
    const nearest = this.nearest(x);
    for (const wanted of [fails, (layer) => layer.verdict === "incomplete"]) {
      for (let away = 0; away * this.step <= 6; ++away) {
        const found = [nearest - away, nearest + away].find((i) => layers[i] && wanted(layers[i]));
        if (found !== undefined) return found;
      }
    }
    return nearest;
  }

  words(layer) {
    return `: ${layer.verdict}; ${sidesOf(layer).map((side) => `${side} ${sideRatioText(layer[side])}`).join(", ")}`;
  }
}
