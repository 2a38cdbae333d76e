// Choosing a layer: by the address (#layer=5), a click, a key or a search.

function start() {
  document.querySelector("main").hidden = false;
  let chosen;
  const panel = new LayerPanel();
  const charts = [new ErrorChart(choose), ...(layers.some(differs) ? [new DifferenceChart(choose)] : [])];
  const picker = new Picker(choose);

  function show(index, view) {
    chosen = index;
    panel.show(index, view);
    for (const chart of charts) chart.show(index);
    picker.show(index);
  }

  function choose(index) {
    if (index === undefined || index < 0) return;
    show(index);
    try {
      history.replaceState(null, "", `#layer=${index + 1}`);
    } catch {
      // A sandboxed preview has no address to change.
    }
  }

  function addressed() {
    const index = Number(/^#layer=(\d+)$/.exec(location.hash)?.[1]) - 1;
    return layers[index] ? index : report.first;
  }

  document.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("filter")) return;
    const next = () => choose(picker.beside(1));
    const previous = () => choose(picker.beside(-1));
    const inList = { ArrowDown: next, ArrowUp: previous };
    const anywhere = {
      ArrowRight: next,
      ArrowLeft: previous,
      n: () => choose(layers.findIndex((layer, index) => index > chosen && fails(layer))),
      p: () => choose(layers.findLastIndex((layer, index) => index < chosen && fails(layer))),
      "/": () => byId("search").focus(),
    };
    const ends = { Home: () => choose(picker.listed[0]), End: () => choose(picker.listed.at(-1)) };
    const keys = event.target === byId("search") ? { ...inList, Enter: () => byId("list").focus() }
      : event.target === byId("list") ? { ...anywhere, ...inList, ...ends } : anywhere;
    if (!Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  };
  window.onhashchange = () => show(addressed());

  for (const chart of charts) chart.draw();
  show(addressed());
  // The width also changes when a scroll bar comes or goes.
  let width = 0;
  new ResizeObserver(() => {
    if (width === byId("chart").clientWidth) return;
    width = byId("chart").clientWidth;
    for (const chart of charts) chart.draw();
    show(chosen, panel.view);
  }).observe(byId("chart"));
}

if (layers.length > 0) start();
