// Making elements. Strings only ever become text nodes, so an id cannot become markup.

function fill(element, { style = {}, on = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, listener] of Object.entries(on)) element.addEventListener(name, listener);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

const shown = new WeakMap();

/** Fill an element with `render(...data)` if the data has changed, keeping the keyboard's place. */
export function show(element, render, ...data) {
  const digest = render.name + JSON.stringify(data);
  if (shown.get(element) === digest) return;
  shown.set(element, digest);
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...present([render(...data)]));
  [...element.querySelectorAll("[data-key]")]
    .find((one) => one.dataset.key === key)
    ?.focus({ preventScroll: true });
}

/** Call `draw` once an element has its size, and whenever that changes. */
export function whenSized(element, draw) {
  const observer = new ResizeObserver(() => (element.isConnected ? draw() : observer.disconnect()));
  observer.observe(element);
  return element;
}
