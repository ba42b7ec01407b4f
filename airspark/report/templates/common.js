// Text from files only ever enters the page as a text node.
const $ = selector => document.querySelector(selector);

function make(name, content = [], className = "") {
  const node = Object.assign(document.createElement(name), { className });
  node.append(...[content].flat());
  return node;
}

function draw(parent, name, attributes, content) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  if (content !== undefined) node.textContent = content;
  return parent.appendChild(node);
}

const pointIn = (svg, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());

// Numbers and percentages arrive rounded by words.py, so that each reads the same all over the page.
function number(value) {
  if (value === null) return "–";
  const decimals = value ? Math.min(Math.max(2 - Math.floor(Math.log10(Math.abs(value))), 0), 6) : 0;
  return decimals ? value.toFixed(decimals) : value.toLocaleString("en");
}

const chance = percent => ({ null: "–", 0: "<1%", 100: ">99%" })[percent] ?? `${percent}%`;
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find(factor => power * factor >= rough);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step), length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(10)));
}
