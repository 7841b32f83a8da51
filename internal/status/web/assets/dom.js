// Describes elements, and changes the document to match. What is the same is not touched, so focus and
// selection last. Strings only ever become text nodes and attribute values.

/** @typedef {{tag: string, props: object, children: Child[]}} Description */
/** @typedef {Description | string | number | false | null | undefined | Child[]} Child */

const svgTags = new Set(["svg", "path"]);

/** What each node was last made to match. */
const described = new WeakMap();

/**
 * A prop is an attribute, except for `key` (identity among siblings), `style` (an object), `value` and
 * the `on…` handlers.
 * @param {string} tag
 * @param {object | null} props
 * @param {...Child} children
 * @returns {Description}
 */
export function h(tag, props, ...children) {
  return { tag, props: props ?? {}, children };
}

/**
 * Children without a key are matched by position. One that is false or null keeps its position.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const unused = new Map();
  for (let node = parent.firstChild; node; node = node.nextSibling) {
    unused.set(described.get(node)?.key ?? node, node);
  }
  const nodes = [];
  children.flat(Infinity).forEach((child, position) => {
    if (!child && child !== 0) return;
    const key = child.props?.key === undefined ? `${position} ${child.tag}` : `key ${child.props.key}`;
    const node = unused.get(key) ?? create(child.tag);
    unused.delete(key);
    if (child.tag) {
      setProps(node, described.get(node)?.props ?? {}, child.props);
      patch(node, child.children);
    } else if (node.data !== String(child)) {
      node.data = child;
    }
    described.set(node, { key, props: child.props });
    nodes.push(node);
  });
  unused.forEach((node) => node.remove());
  arrange(parent, nodes);
}

function create(tag) {
  if (!tag) return document.createTextNode("");
  return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function setProps(element, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (name === "key" || value === before[name]) continue;
    if (name === "style") {
      // The content security policy forbids the attribute, but not this.
      for (const property of Object.keys({ ...before.style, ...value })) {
        if (value?.[property] !== before.style?.[property]) element.style.setProperty(property, value?.[property] ?? "");
      }
    } else if (name === "value" || name.startsWith("on")) {
      if (element[name] !== value) element[name] = value ?? (name === "value" ? "" : null);
    } else if (value === null || value === undefined) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value);
    }
  }
}

// A node that is moved loses focus and selection, so the others go around one that has either.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || liesAfter(node, next) && inUse(node)) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

function liesAfter(node, other) {
  return node.parentNode && other && other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
}

function inUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}
