// Building elements. A string only ever becomes a text node, so no text can act as markup.

// Characters that would hide or reorder the text around them are spelt out.
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const spelt = (text) =>
  String(text)
    .replaceAll("\r\n", "\n")
    .replace(UNSEEN, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

// For a command's output, since some projects force colour. The stored event keeps the codes.
const uncoloured = (text) => text.replace(/\x1b\[[0-9;]*m/g, "");

function fill(element, ...children) {
  const nodes = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) nodes.append(child instanceof Node ? child : spelt(child));
  }
  element.replaceChildren(nodes);
  return element;
}

function build(element, classes, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.classList.add(...classes.filter(Boolean));
  return fill(element, children);
}

// h("p.note", {optional attributes and listeners}, ...children); svg() likewise.
function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElement(tag), classes, children);
}

function svg(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

// A row whose body is made when it is first opened. `body` may be asynchronous.
function fold(name, summary, body, open = false) {
  const inside = h("div.body");
  const row = h(name, h("summary", summary), inside);
  const show = async () => {
    if (!row.open || inside.firstChild) return;
    try {
      fill(inside, await body());
    } catch (error) {
      fill(inside, h("p.bad", error.message));
    }
  };
  row.addEventListener("toggle", show);
  row.open = open;
  return row;
}

// A list that makes its rows only as the reader nears them.
class LazyList {
  constructor(render, empty = "", page = 80) {
    Object.assign(this, { render, page, items: [] });
    this.rows = h("div.rows", { "data-empty": empty });
    this.more = h("button.more", { click: () => this.grow(), hidden: true });
    this.element = h("div", this.rows, this.more);
    const near = (entries) => entries.some((entry) => entry.isIntersecting) && this.grow();
    new IntersectionObserver(near, { rootMargin: "400px" }).observe(this.more);
  }

  set(items) {
    this.items = items;
    this.rows.replaceChildren();
    return this.grow();
  }

  prepend(items) {
    if (items.length > this.page || !this.items.length) return this.set(items.concat(this.items));
    this.items = items.concat(this.items);
    this.rows.prepend(...items.map(this.render));
    return this;
  }

  grow(count = this.rows.childElementCount + this.page) {
    this.rows.append(...this.items.slice(this.rows.childElementCount, count).map(this.render));
    const left = this.items.length - this.rows.childElementCount;
    fill(this.more, `Show more (${number(left)} left)`).hidden = !left;
    return this;
  }

  row(index) {
    return this.grow(index + 10).rows.children[index];
  }
}

const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const dollars = (value) => `$${value.toFixed(value && value < 0.1 ? 4 : 2)}`;
const price = (value) => (value == null ? "unknown" : dollars(value));
const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const date = (at) =>
  new Date(at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function duration(seconds) {
  if (seconds < 0.9995) return `${Math.max(0, seconds * 1000).toFixed(0)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${seconds.toFixed(0)} s`;
  if (seconds < 7200) return `${(seconds / 60).toFixed(0)} min`;
  return seconds < 172800
    ? `${(seconds / 3600).toFixed(1)} h`
    : `${(seconds / 86400).toFixed(1)} d`;
}

const block = (title, value) =>
  value && [h("h4", `${title}`), h("pre", { tabindex: 0 }, pretty(value))];
const card = (title, ...content) => h("section.card", h("h2", title), content);
const pill = (text, tone) => h(`span.pill.${tone ?? ""}`, text);
