// Building the page. Strings only ever become text nodes, so a run's text is never read as markup.

const report = JSON.parse(document.getElementById("data").textContent);

// `tag` may carry classes, as in "div.card.wide". Attributes are optional, and children may nest.
function build(create, tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
    else if (value != null) element.setAttribute(key, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (...parts) => build((name) => document.createElement(name), ...parts);
const svg = (...parts) =>
  build((name) => document.createElementNS("http://www.w3.org/2000/svg", name), ...parts);

const NOTHING = "–";
const number = (value) => value?.toLocaleString("en", { maximumFractionDigits: 3 }) ?? NOTHING;
const percent = (value) => (value == null ? NOTHING : `${+(100 * value).toFixed(1)}%`);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const words = (name) => String(name).replaceAll("_", " ");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const unique = (values) => [...new Set(values)];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const colour = (index) => `var(--series-${index % 8})`;

const tag = (text, tone = "plain") => html(`span.tag.${tone}`, text);
const note = (...text) => html("p.note", text);
const card = (title, ...content) => html("section.card", html("h2", title), content);
const empty = (text) => html("p.empty", text);

// Columns from `firstNumber` on are set to the right.
function table(heads, rows, firstNumber = 1) {
  const cells = (name, row) =>
    html("tr", row.map((cell, i) => html(i < firstNumber ? name : `${name}.number`, [cell])));
  const body = rows.map((row) => cells("td", row));
  return html("div.scrolls", html("table", html("thead", cells("th", heads)), html("tbody", body)));
}

const facts = (pairs) =>
  html("dl.facts", pairs.map(([name, value]) => html("div", html("dt", name), html("dd", [value]))));

// Controls that are built anew have a `data-key`, by which they get the focus back.
const refocus = (key) =>
  key && document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
