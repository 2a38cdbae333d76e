// The chosen layer: its findings, and if it is detailed its map, histogram and values.

const VIEW_NAMES = {
  replay: "Replay against float64",
  capture: "Capture against float64",
  difference: "Replay against capture",
};

function sidesTable(layer) {
  const rows = sidesOf(layer).map((name) => {
    const side = layer[name];
    const failing = side.elements > 0 ? `${countText(side.failing)} of ${countText(side.elements)}` : "not counted";
    const finding = side.verdict === "rounding" ? "within bounds" : side.verdict === "incomplete" ? "not judged" : side.verdict;
    return html("tr", { class: side.verdict },
      html("td", {}, name), html("td", { class: "verdict" }, finding),
      [sideRatioText(side), failing, side.launch].map((words) => html("td", {}, words)));
  });
  return table("sides", ["Side", "Finding", "Error / allowed", "Out of bounds", "Ran with"], rows);
}

function whyNoDetail(layer) {
  if (layer.trouble) return "";
  if (layer.empty) return "Its outputs have no elements.";
  if (sidesOf(layer).every((side) => !layer[side].ran) || layer.verdict === "crashed") return "There are no values to show.";
  if (!layer.capped) {
    return "There is no map: this run did not have both the layer's values and a float64 result for them.";
  }
  return `There is no map: only the first ${report.caps.failing} failing layers are detailed, and ` +
    `${report.caps.others} others that differ or are noisiest.`;
}

function valuesTable(layer) {
  const { detail } = layer;
  const shown = sidesOf(layer);
  const known = (picture, i) => picture?.elements[i];
  // Sides with other inputs have other float64 results.
  const judged = shown.filter((side) => detail[side]);
  const apart = judged.length === 2 && detail.neighbours.some((_, i) =>
    ["reference", "allowed"].some((key) => known(detail.capture, i)[key] !== known(detail.replay, i)[key]));
  const referees = apart ? judged : [judged.at(-1)];
  const whose = (side) => (side && report.two_sides && (apart || !layer.same_inputs) ? ` (${side})` : "");
  const head = ["Element", ...shown, ...referees.flatMap((side) => [`float64${whose(side)}`, `allowed${whose(side)}`])];

  const cell = (value, digits, out) =>
    html("td", { class: out ? "out" : value === null || value === undefined ? "unknown" : "" },
      numberText(value, digits), out && " ✗");
  const rows = detail.neighbours.map((neighbour, i) => {
    const listed = (side) => detail.listed[side].find((element) => element.position === neighbour.position);
    const values = shown.map((side) => {
      // The finding's value has priority: in an unstable layer it may come from a repeat.
      const value = listed(side)?.value ?? neighbour[side];
      return cell(value, detail.digits, listed(side) !== undefined || numeric(known(detail[side], i)?.ratio) > 1);
    });
    const references = referees.flatMap((side) => {
      const element = side ? known(detail[side], i) : (listed(shown.at(-1)) ?? listed("capture"));
      return [cell(element?.reference, detail.digits), cell(element?.allowed, 2)];
    });
    return html("tr", { class: neighbour.position === detail.focus ? "focus" : "" },
      html("td", {}, indexText(neighbour.position, detail.shape)), values, references);
  });
  const result = table("values", head, rows);
  const unknown = result.querySelector(".unknown") &&
    " Unknown: the bundle does not hold that value, or what it takes to compute it.";
  const partly = judged.length < shown.length && " On a side without a map, others may be too.";
  return [result, remark(["✗ marks a value that is out of bounds.", partly, unknown])];
}

function focusTitle(layer) {
  const which = { failure: "first bad", difference: "first differing", noise: "noisiest" }[layer.detail.focus_is];
  return `Values around the ${which} element, ${indexText(layer.detail.focus, layer.detail.shape).replaceAll(" ", "\u00a0")}`;
}

class LayerPanel {
  /** The side that is to blame comes first. */
  views(layer) {
    const order = layer.side === "capture" ? ["capture", "replay"] : ["replay", "capture"];
    return [...order, "difference"].filter((view) => layer.detail[view]);
  }

  pictures(layer, view, width) {
    const { detail } = layer;
    const picture = detail[view];
    const elements = detail.grid.height * detail.grid.width;
    const difference = view === "difference";
    const painter = (difference ? differencePainter : errorPainter)(picture, elements);
    // An unstable layer or a race was caught in another run than the one that is drawn.
    const disagrees = !difference && fails(layer[view]) !== (sum(picture.failing) > 0);
    return [
      disagrees && html("p", { class: "caution" },
        `The ${view}'s finding does not rest on this map, which shows one run of one output.`),
      html("h3", {}, difference ? "Where the sides differ" : "Where the errors lie"),
      ...heatMap(detail, painter, width),
      html("h3", {}, "Histogram"),
      ...(difference ? differenceHistogram(picture, elements, width) : errorHistogram(picture, width)),
    ];
  }

  details(layer, index, wanted, width) {
    const views = this.views(layer);
    const view = wanted ?? views[0];
    const buttons = views.map((name) => {
      const button = html("button", { id: `view-${name}`, "aria-pressed": name === view }, VIEW_NAMES[name]);
      button.onclick = () => {
        this.show(index, name);
        byId(`view-${name}`).focus();
      };
      return button;
    });
    const unmapped = sidesOf(layer).filter((side) => !layer.detail[side]);
    return [
      html("div", { id: "views", class: "controls" }, buttons),
      layer.outputs.length > 1 && remark(["Of its outputs, this is ", html("span", { class: "name" }, layer.detail.tensor), "."]),
      unmapped.length > 0 && remark(`No map of the ${unmapped.join(" or the ")} against float64: this run did not have ` +
        "both those values and a float64 result for them."),
      ...(view ? this.pictures(layer, view, width) : []),
      ...(layer.detail.focus === null ? [] : [html("h3", {}, focusTitle(layer)), ...valuesTable(layer)]),
    ];
  }

  show(index, view) {
    this.view = view;
    const layer = layers[index];
    const panel = byId("layer");
    const title = html("h2", { class: layer.verdict },
      `Layer ${index + 1}, `, html("span", { class: "name" }, layer.name), ": ",
      html("span", { class: "verdict" }, layer.verdict, report.two_sides && layer.side && ` (side: ${layer.side})`));
    const style = getComputedStyle(panel);
    const width = Math.floor(panel.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight));
    const parts = [
      title,
      remark([layer.op, ...layer.outputs].filter((part) => part).join(" · ")),
      ...layer.remarks.map(remark),
      sidesTable(layer),
      layer.lines && html("pre", {}, layer.lines),
      layer.trouble && html("p", { class: "caution" }, `Not everything could be drawn: ${layer.trouble}.`),
      ...(layer.detail ? this.details(layer, index, view, width) : [html("p", { id: "no-detail", class: "faint" }, whyNoDetail(layer))]),
    ];
    panel.replaceChildren(...parts.filter((part) => part));
  }
}
