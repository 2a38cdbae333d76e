// The report's data, and making elements. A string reaches the page only as a text node.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);
const layers = report.layers;
const sides = report.two_sides ? ["capture", "replay"] : ["capture"];

/** Of two programs, only one may have the layer. */
const sidesOf = (layer) => (layer.only_in ? [layer.only_in] : sides);

const byId = (id) => document.getElementById(id);
const fails = (layer) => !["identical", "rounding", "incomplete"].includes(layer.verdict);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const clamp = (x, low, high) => Math.max(low, Math.min(x, high));

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child));
  return node;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const label = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const remark = (words) => html("p", { class: "faint" }, words);

/** `keys` is a list of [class, words]; one without a class is a caption. */
const legend = (keys) =>
  html("div", { class: "legend" },
    keys.map(([kind, words]) => html("span", { class: kind && `key ${kind}` }, words)));

function table(id, head, rows) {
  const heading = html("tr", {}, head.map((words) => html("th", { scope: "col" }, words)));
  return html("div", { class: "scrolls" }, html("table", { id }, heading, rows));
}

/** The pointer's place within an element. */
function pointer(event, node) {
  const box = node.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

/** JSON has "nan", "inf" and "-inf" for what is not finite. */
const numeric = (x) =>
  typeof x === "string" ? ({ inf: Infinity, "-inf": -Infinity }[x] ?? NaN) : x;

function numberText(x, digits = 2) {
  if (x === null || x === undefined) return "unknown";
  if (typeof x === "string") return x;
  if (!Number.isFinite(x)) return "inf";
  const rounded = Number(x.toPrecision(digits));
  const plain = x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 10 ** Math.max(digits, 4));
  return plain ? String(rounded) : rounded.toExponential();
}

/** A ratio just above 1 must not read as 1. */
const ratioText = (x) => numberText(x, x > 1 && x < 1.1 ? 4 : 2);
const countText = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${countText(n)} ${noun}${n === 1 ? "" : "s"}`;

function indexText(position, shape) {
  const index = [];
  for (const size of [...shape].reverse()) {
    index.unshift(position % size);
    position = Math.floor(position / size);
  }
  return `[${index.join(", ")}]`;
}

function sideRatioText(side) {
  if (side.ratio === null) return "not known";
  return (side.at_least ? "at least " : "") + ratioText(side.ratio);
}
