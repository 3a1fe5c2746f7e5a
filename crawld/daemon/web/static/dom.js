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

/** Changes only what differs, so that scrolling, focus and a selection outlast a refresh. */
export function show(parent, ...children) {
  patchChildren(parent, el("div", children));
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (!present.isEqualNode(node)) patch(present, node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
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

/** A heading is an element, or text that begins with "#" if it is over numbers. */
export function table(headings, rows) {
  const heading = (one) => {
    if (one instanceof Node) return one;
    return one.startsWith("#") ? el("th.number", one.slice(1)) : el("th", one);
  };
  return el("div.scroll", el("table", el("thead", el("tr", headings.map(heading))), el("tbody", rows)));
}
