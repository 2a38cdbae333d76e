// Histograms over all of an output's elements. A bar is { count, kind, words, tick, apart }.

function barChart(bars, axis, available) {
  const [left, top, bottom] = [44, 8, 108];
  const slots = sum(bars.map((bar) => (bar.apart ? 4 : 1)));
  const slot = Math.min((available - left - 4) / slots, 30);
  const decades = Math.max(Math.ceil(Math.log10(Math.max(...bars.map((bar) => bar.count), 1))), 1);
  // The offset gives a count of one a visible height.
  const y = (count) => bottom - 8 - (Math.log10(count) / decades) * (bottom - top - 8);

  const parts = [line("cursor", left, bottom, left + slots * slot, bottom)];
  for (let decade = 0; decade <= decades; decade += Math.ceil(decades / 5)) {
    const level = y(10 ** decade);
    parts.push(line("gridline", left, level, left + slots * slot, level),
      label(left - 5, level + 4, "end", numberText(10 ** decade)));
  }
  let [x, free] = [left, 0];
  for (const bar of bars) {
    const start = x + (bar.apart ? 1.5 * slot : 0);
    if (bar.count > 0) {
      parts.push(svg("rect",
        { class: `bar marks ${bar.kind}`, x: start, y: y(bar.count), width: Math.max(slot - 1, 1), height: bottom - y(bar.count) },
        svg("title", {}, `${bar.words}: ${counted(bar.count, "element")}`)));
    }
    const middle = bar.apart ? start + slot / 2 : start;
    if (bar.tick && middle - 3.2 * bar.tick.length > free) {
      parts.push(line("cursor", middle, bottom, middle, bottom + 4), label(middle, bottom + 15, "middle", bar.tick));
      free = middle + 3.2 * bar.tick.length + 4;
    }
    x += slot * (bar.apart ? 4 : 1);
  }
  parts.push(label(left, bottom + 31, "start", axis));
  return svg("svg", { id: "histogram", width: available, height: bottom + 36, role: "img", "aria-label": `Elements by ${axis}` }, parts);
}

const loneBar = (count, kind, tick, words) => ({ count, kind, tick, words, apart: true });

/** Draws the referee's bins, with one bar for each octave. */
function errorHistogram(picture, available) {
  const { per_octave: perOctave, octaves_below: below } = report.bins;
  const bins = picture.histogram;
  const [unscaled, failing] = [bins.at(-1), sum(picture.failing)];
  if (unscaled === sum(bins)) {
    const bars = [loneBar(unscaled - failing, "level3", "right", "Right"), loneBar(failing, "fail1", "wrong", "Out of bounds")];
    return [remark("These errors have no scale: the values must be exact, or are not finite."), barChart(bars, "", available)];
  }
  const counts = [];
  bins.slice(0, -1).forEach((count, bin) => {
    const octave = Math.floor(bin / perOctave);
    counts[octave] = (counts[octave] ?? 0) + (bin > 0 ? count : 0);
  });
  const bars = counts.map((count, i) => {
    const from = 2 ** (i - below);
    const last = i === counts.length - 1;
    return {
      count,
      kind: from >= 1 ? "fail1" : "level3",
      tick: last ? "" : i > 0 && i % 5 === below % 5 && numberText(from, 1),
      words: last ? `${from} or more` : `${i === 0 ? 0 : numberText(from)} to ${numberText(2 * from)}`,
    };
  });
  bars.at(-1).tick = `≥${2 ** (counts.length - 1 - below)}`;
  bars.unshift(loneBar(bins[0], "same", "0", "Within the rounding of the output"));
  if (unscaled > 0) bars.push(loneBar(unscaled, "same", "other", "NaN, infinite, or with no error allowed"));
  return [
    remark(`All elements, by the part of the error that the output's own rounding does not explain.${
      unscaled > 0 ? ` Other: ${countText(unscaled)} that are NaN or infinite, or have to be exact.` : ""}`),
    barChart(bars, "error over allowed error", available),
  ];
}

function differenceHistogram(picture, elements, available) {
  const group = Math.max(Math.ceil(picture.octaves.length / 32), 1);
  const equal = elements - sum(picture.octaves) - picture.nonfinite;
  const bars = [loneBar(equal, "same", "0", "Equal")];
  for (let i = 0; i < picture.octaves.length; i += group) {
    const from = 2 ** (picture.lowest_octave + i);
    bars.push({
      count: sum(picture.octaves.slice(i, i + group)),
      kind: "level3",
      tick: numberText(from, 1),
      words: `${numberText(from)} to ${numberText(from * 2 ** group)}`,
    });
  }
  if (picture.nonfinite > 0) bars.push(loneBar(picture.nonfinite, "fail2", "NaN, inf", "NaN or infinite"));
  return [remark("All elements."), barChart(bars, "difference between the sides", available)];
}
