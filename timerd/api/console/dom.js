// Builds elements. Strings only ever become text nodes, so no id or payload can become markup.

/** `h("a.quiet", {href}, "text", child)`. Children that are null, undefined or false are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export const byId = (id) => document.getElementById(id);

export const button = (label, onclick, selector = "button") =>
  h(selector, { type: "button", onclick }, label);

const FOCUSABLE = "a, button, [tabindex]";

/** Replaces the children only if they differ, which keeps selections. Focus is restored. */
export function fill(element, ...children) {
  const fresh = h("div", {}, ...children);
  const old = element.childNodes;
  const same = (node, index) => node.isEqualNode(old[index]);
  if (old.length === fresh.childNodes.length && [...fresh.childNodes].every(same)) {
    // A button that looks the same may act on newer facts.
    const buttons = fresh.querySelectorAll("button");
    element.querySelectorAll("button").forEach((kept, i) => (kept.onclick = buttons[i].onclick));
    return;
  }
  const focused = [...element.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  element.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
}

const present = (children) => children.flat().filter((child) => child != null && child !== false);
