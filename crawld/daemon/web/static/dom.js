// Builds and updates elements. Text only ever becomes text nodes, never markup.

const SVG_TAGS = new Set(["svg", "rect", "path", "line", "title"]);

/** `el("td.number", {title}, "12")`. Attributes are optional; null and false children are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

/**
 * Changes only what differs, so that scrolling, focus and a selection outlast a refresh.
 * An element with a `data-key` stays the same element when others come and go round it.
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, el("div", children));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // it was moved
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, identity);
  const wanted = [...fresh.childNodes].map((node) => {
    const present = spare.get(identity(node))?.shift();
    if (present && !present.isEqualNode(node)) patch(present, node);
    return present ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

export function bar(share, tone) {
  const width = `${share > 0 ? Math.max(1, Math.min(100, share * 100)).toFixed(1) : 0}%`;
  return el(`svg.bar.${tone}`, { "aria-hidden": true }, el("rect", { width, height: "100%", rx: 3 }));
}

/** A crawled URL. Only a whole http or https one is a link. */
export function address(url) {
  if (!url) return null;
  const label = readable(url.text).replace(/^https?:\/\//, "");
  if (!url.whole || !/^https?:\/\//i.test(url.text)) return el("span", { title: url.text }, label);
  return el("a", { href: url.text, title: url.text, rel: "noreferrer", target: "_blank" }, label);
}

function readable(url) {
  try {
    // Not if that would bring out characters that hide or reorder others.
    return /\p{C}/u.test(decodeURI(url)) ? url : decodeURI(url);
  } catch {
    return url;
  }
}

/** A heading is an element, or text that begins with "#" if it is over numbers. Rows may come in bodies. */
export function table(headings, rows) {
  const heading = (one) => {
    if (one instanceof Node) return one;
    return one.startsWith("#") ? el("th.number", one.slice(1)) : el("th", one);
  };
  const bodies = rows[0]?.nodeName === "TBODY" ? rows : el("tbody", rows);
  return el("div.scroll", el("table", el("thead", el("tr", headings.map(heading))), bodies));
}
