// The only way in which these pages make elements. A string child becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  return fill(element, children);
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Users' text may run right to left, which must not reorder what is around it.
export const isolated = (text) => html("bdi", {}, text);

export const joined = (parts, separator) => parts.map((part, place) => [place > 0 && separator, part]);

export const empty = (...text) => html("p", { class: "empty" }, text);

// Writing the same text again would have a screen reader repeat it.
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
}
