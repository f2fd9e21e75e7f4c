// Brings the page in line with a description of it, and leaves alone what has not changed, so that focus, typing and
// selected text outlast a refresh. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {{ tag: string, props: Record<string, any>, children: Part[] }} Tag */
/** @typedef {Tag | string} Part */
/** @typedef {Part | number | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tag>} */
const drawn = new WeakMap();

/**
 * Describes an element. `key` tells it from its siblings when they come and go; `on…` are handlers.
 * @param {string} selector A tag with its classes, such as `button.primary`.
 * @param {Record<string, any> | null} [props]
 * @param {Children} children
 * @returns {Tag}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const all = [...classes, props?.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: all || null }, children: partsOf(children) };
}

/**
 * What is left out still takes a place, so that its siblings keep theirs.
 * @param {Child} child
 * @returns {Part[]}
 */
function partsOf(child) {
  if (Array.isArray(child)) return child.flatMap(partsOf);
  if (typeof child === "number") return [String(child)];
  return [child || ""];
}

/**
 * @param {Element} root
 * @param {Child} content
 */
export function render(root, content) {
  const focused = document.activeElement;
  const heirs = focused && root.contains(focused) ? heirsOf(focused) : [];
  patchChildren(root, partsOf(content));
  if (document.activeElement === focused) return;
  const heir = heirs.find((element) => element?.isConnected);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Who gets the focus if an element is moved or removed: itself, the nearest row, or the region around it.
 * @param {Element} element
 */
function heirsOf(element) {
  const rows = [...(element.closest("tbody")?.querySelectorAll("[data-row]") ?? [])];
  const at = rows.findIndex((row) => row.contains(element));
  const nearest = at < 0 ? [] : [...rows.slice(at + 1), ...rows.slice(0, at).reverse()];
  const regions = [element.closest("section[tabindex]"), element.closest("main")];
  return [element, ...nearest.map((row) => row.querySelector("[data-primary]")), ...regions];
}

/**
 * @param {Element} parent
 * @param {Part[]} parts
 */
function patchChildren(parent, parts) {
  const existing = [...parent.childNodes];
  const identities = identify(existing.map((node) => drawn.get(node) ?? ""));
  const reusable = new Map(identities.map((identity, index) => [identity, existing[index]]));
  const nodes = identify(parts).map((identity, index) => reusable.get(identity) ?? create(parent, parts[index]));

  const kept = new Set(nodes);
  for (const node of existing) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    patch(node, parts[index]);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

/**
 * Gives each sibling an identity of its own, even where keys repeat.
 * @param {Part[]} parts
 */
function identify(parts) {
  /** @type {Map<unknown, number>} */
  const seen = new Map();
  return parts.map((part) => {
    const [tag, key] = typeof part === "string" ? ["", undefined] : [part.tag, part.props.key];
    const count = seen.get(key) ?? 0;
    seen.set(key, count + 1);
    return `${tag} ${count} ${key === undefined ? "" : `=${key}`}`;
  });
}

/**
 * @param {Element} parent
 * @param {Part} part
 * @returns {ChildNode}
 */
function create(parent, part) {
  if (typeof part === "string") return document.createTextNode("");
  const isDrawing = part.tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, part.tag) : document.createElement(part.tag);
}

/**
 * @param {Node} node
 * @param {Part} part
 */
function patch(node, part) {
  if (typeof part === "string") {
    if (node.nodeValue !== part) node.nodeValue = part;
    return;
  }
  const element = /** @type {Element} */ (node);
  const before = drawn.get(node)?.props ?? {};
  drawn.set(node, part);
  // First, so that a <select> has its options by the time that it is given a value.
  patchChildren(element, part.children);
  for (const name of Object.keys({ ...before, ...part.props })) {
    const value = part.props[name];
    if (name === "key") continue;
    if (name === "checked" || name === "indeterminate") Reflect.set(element, name, Boolean(value));
    else if (value === before[name]) continue;
    else if (name === "value" || name.startsWith("on")) Reflect.set(element, name, value ?? "");
    else if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
