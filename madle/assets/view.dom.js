// Makes and updates elements. Text goes in as text only.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** Children may be nested in arrays. Those that are null, false or "" are left out. */
export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Give `node` the content of `wanted`. What stays the same is not replaced, so it keeps the focus and a reader's place. */
export function patch(node, wanted) {
  const children = [...wanted.childNodes];
  while (node.childNodes.length > children.length) node.lastChild.remove();
  children.forEach((child, place) => {
    const present = node.childNodes[place];
    if (!present) node.append(child);
    else if (present.isEqualNode(child)) return;
    else if (present.nodeName !== child.nodeName || !child.attributes) present.replaceWith(child);
    else {
      for (const name of present.getAttributeNames()) if (!child.hasAttribute(name)) present.removeAttribute(name);
      for (const { name, value } of child.attributes) present.setAttribute(name, value);
      patch(present, child);
    }
  });
}
