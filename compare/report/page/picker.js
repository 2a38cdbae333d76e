// The list of layers. Only the visible rows are in the document.

const ROW_HEIGHT = 26; // As in page.css.
const ROWS_AT_ONCE = 40;
const FILTERS = {
  all: () => true,
  failing: fails,
  incomplete: (layer) => layer.verdict === "incomplete",
  unpaired: (layer) => layer.only_in !== undefined,
  detailed: (layer) => layer.detail !== undefined,
};

class Picker {
  constructor(choose) {
    this.choose = choose;
    if (!layers.some(FILTERS.unpaired)) byId("filter").querySelector("[value=unpaired]").remove();
    byId("list").onscroll = () => this.draw();
    byId("search").oninput = byId("filter").onchange = () => {
      this.filter();
      if (this.listed.length > 0) {
        const exact = this.listed.find((index) => this.isCalled(index));
        choose(exact ?? (this.listed.includes(this.chosen) ? this.chosen : this.listed[0]));
      }
    };
    this.filter();
  }

  isCalled(index) {
    return this.words === String(index + 1) || this.words === layers[index].name.toLowerCase();
  }

  filter() {
    this.words = byId("search").value.trim().toLowerCase();
    const wanted = FILTERS[byId("filter").value];
    const matches = ({ name, op }) => `${name}\n${op}`.toLowerCase().includes(this.words);
    this.listed = [...layers.keys()].filter(
      (index) => wanted(layers[index]) && (matches(layers[index]) || this.isCalled(index)));
    const all = counted(layers.length, "layer");
    byId("matches").textContent =
      this.listed.length === layers.length ? all : `${countText(this.listed.length)} of ${all}`;
    byId("rows").style.height = `${this.listed.length * ROW_HEIGHT}px`;
    this.draw();
  }

  /** The next listed layer in a direction, or undefined. */
  beside(direction) {
    return direction > 0
      ? this.listed.find((index) => index > this.chosen)
      : this.listed.findLast((index) => index < this.chosen);
  }

  row(index, place) {
    const layer = layers[index];
    const row = html("div",
      { id: `row${index}`, class: `row ${layer.verdict}`, role: "option", "aria-selected": index === this.chosen },
      html("span", { class: "number" }, String(index + 1)),
      html("span", { class: "name", title: layer.name }, layer.name),
      layer.only_in && html("span", { class: `key ${layer.only_in}`, title: `only in the ${layer.only_in}` }),
      html("span", { class: "verdict" }, layer.verdict));
    row.style.top = `${place * ROW_HEIGHT}px`;
    row.onclick = () => this.choose(index);
    return row;
  }

  draw() {
    const first = Math.max(Math.floor(byId("list").scrollTop / ROW_HEIGHT) - 8, 0);
    const shown = this.listed.slice(first, first + ROWS_AT_ONCE);
    byId("rows").replaceChildren(...shown.map((index, i) => this.row(index, first + i)));
  }

  show(index) {
    this.chosen = index;
    const list = byId("list");
    const top = this.listed.indexOf(index) * ROW_HEIGHT;
    const hidden = top < list.scrollTop || top + ROW_HEIGHT > list.scrollTop + list.clientHeight;
    if (top >= 0 && hidden) list.scrollTop = top - Math.floor(list.clientHeight / 2 / ROW_HEIGHT) * ROW_HEIGHT;
    list.setAttribute("aria-activedescendant", `row${index}`);
    this.draw();
  }
}
