"""The HTML of a page in the browser, with the contents of its shadow roots in their places."""

from __future__ import annotations

from typing import TYPE_CHECKING

from playwright.async_api import Error as BrowserError

if TYPE_CHECKING:
    from playwright.async_api import Page

# It runs before the page's own scripts: only whoever attaches a closed shadow root gets to see it,
# and old libraries replace globals such as Set and Element with their own.
INIT_SCRIPT = """(() => {
  const {Set, XMLSerializer, HTMLSlotElement, performance} = window;
  const roots = new WeakMap(), attach = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function attachShadow(options) {
    const root = attach.call(this, options);
    roots.set(this, root);
    return root;
  };
  const rootOf = element => element.shadowRoot || roots.get(element);
  const isSlot = node => node instanceof HTMLSlotElement && node.getRootNode() !== document;

  function serialize(top) {
    // Hosts, slots and their ancestors are written piece by piece, and the rest by the browser.
    const composed = new Set(), slotted = new Set();
    const survey = tree => {
      for (const element of tree.querySelectorAll("*")) {
        const root = rootOf(element);
        if (root) survey(root);
        else if (isSlot(element)) for (const node of element.assignedNodes()) slotted.add(node);
        else continue;
        for (let node = element; node && !composed.has(node); node = node.parentElement)
          composed.add(node);
      }
    };
    survey(document);

    // Copies are made in a document without a window, where no custom element's code runs.
    const inert = document.implementation.createHTMLDocument("");
    const shallow = node => {
      const holder = inert.createElement("div");
      holder.appendChild(inert.importNode(node, false));
      return holder.innerHTML;
    };
    const all = (nodes, skipped) => {
      let html = "";
      for (const node of nodes) if (!skipped?.has(node)) html += write(node);
      return html;
    };
    const write = node => {
      if (!composed.has(node)) return node.outerHTML ?? shallow(node);
      if (isSlot(node)) return all(node.assignedNodes()) || all(node.childNodes);
      const tags = shallow(node), end = tags.lastIndexOf("</");
      if (end < 0) return tags;
      const inside = all(rootOf(node)?.childNodes ?? []) + all(node.childNodes, slotted);
      return tags.slice(0, end) + inside + tags.slice(end);
    };
    return write(top);
  }

  Object.defineProperty(window, "__snapshot", {value: whileParsing => {
    // Not readyState alone, which a late document.write leaves at "loading" for good.
    const parsed = performance.timing.domContentLoadedEventEnd || document.readyState == "complete";
    if (!document.documentElement || !(parsed || whileParsing)) return null;
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    return doctype + serialize(document.documentElement);
  }});
})()"""


async def snapshot(page: Page, *, while_parsing: bool = False) -> str | None:
    """None while there is no document to read, as when a script is leaving for another."""
    try:
        html: str | None = await page.evaluate("early => __snapshot(early)", while_parsing)
    except BrowserError as error:
        if "navigat" in error.message or "context was destroyed" in error.message:
            return None
        raise
    return html
