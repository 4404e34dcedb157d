// Builds and updates the page. Text only ever becomes text nodes: nothing here parses HTML.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props */

const SVG_TAGS = new Set(["svg", "g", "path", "line", "text", "rect"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onpointermove", "onpointerleave"];

/**
 * @param {string} selector A tag, with any classes after dots.
 * @param {Props} [props] Attributes, and handlers such as `onclick`.
 * @param {Child[]} children
 * @returns {HTMLElement}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(props)) {
    if (typeof value === "function") Reflect.set(element, key, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return /** @type {HTMLElement} */ (element);
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child == null || typeof child === "boolean" ? [] : [document.createTextNode(String(child))];
}

/**
 * Changes only what differs, so that a refresh keeps the focus, the selection and the scroll position.
 * @param {Node} parent @param {Child} children
 */
export function patch(parent, children) {
  const fresh = nodes(children);
  const old = [...parent.childNodes];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, at) => {
    const was = old[at];
    if (!was) parent.appendChild(node);
    else if (was.nodeName !== node.nodeName || identity(was) !== identity(node)) was.replaceWith(node);
    else if (was instanceof Element && node instanceof Element) patchElement(was, node);
    else if (was.nodeValue !== node.nodeValue) was.nodeValue = node.nodeValue;
  });
}

/** A focused button must never turn into another one under the operator's finger. @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return null;
  return node.getAttribute("data-key") ?? (node instanceof HTMLButtonElement ? node.textContent : null);
}

/** @param {Element} was @param {Element} now */
function patchElement(was, now) {
  for (const name of was.getAttributeNames()) {
    if (name !== "open" && !now.hasAttribute(name)) was.removeAttribute(name);
  }
  for (const { name, value } of now.attributes) {
    if (name !== "open" && was.getAttribute(name) !== value) was.setAttribute(name, value);
  }
  for (const handler of HANDLERS) Reflect.set(was, handler, Reflect.get(now, handler));
  const isField = now instanceof HTMLInputElement || now instanceof HTMLSelectElement;
  const value = isField ? now.value : null;
  patch(was, [...now.childNodes]);
  if (isField && was !== document.activeElement) Reflect.set(was, "value", value);
}
