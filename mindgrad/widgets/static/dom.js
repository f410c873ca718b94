// Builds elements. Strings only ever become text nodes, which is what keeps users' names from being read as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else setAttribute(element, name, value);
  }
  return fill(element, children);
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function setAttribute(element, name, value) {
  if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const classes = (...names) => names.filter(Boolean).join(" ");

/** Gives a function that calls `work` only when its arguments differ from the last call's. */
export function whenChanged(work) {
  let last = null;
  return (...now) => {
    if (last && now.every((value, at) => value === last[at])) return;
    last = now;
    work(...now);
  };
}

const ICONS = {
  first: "M4 3.5v9M12 3.5 6.5 8l5.5 4.5z",
  last: "M12 3.5v9M4 3.5 9.5 8 4 12.5z",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  play: "M5 3l8 5-8 5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  plus: "M8 4v8M4 8h8",
  minus: "M4 8h8",
  fit: "M3 6V3h3M10 3h3v3M13 10v3h-3M6 13H3v-3",
  save: "M8 2.5v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  present: "M2 3h12v8H2zM8 11v2.5M5.5 13.5h5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3 14 14",
  close: "M4 4l8 8M12 4l-8 8",
};

export function iconButton(icon, label, onclick) {
  const picture = svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[icon] }));
  return html("button", { type: "button", class: "mg-icon", title: label, "aria-label": label, onclick }, picture);
}

export const button = (label, onclick, attributes) =>
  html("button", { type: "button", class: "mg-button", onclick, ...attributes }, label);

/** A row of buttons of which one is on. */
export function choice(label, options, choose) {
  const buttons = Object.entries(options).map(([key, text]) => button(text, () => choose(key), { "data-key": key }));
  const element = html("span", { class: "mg-choice", role: "group", "aria-label": label }, buttons);
  const show = (chosen) => {
    for (const one of buttons) setAttribute(one, "aria-pressed", String(one.dataset.key === chosen));
  };
  return { element, show };
}

/** Makes Enter and the space bar click an element that is not a button. */
export function pressable(action) {
  const onkeydown = (event) => {
    if ((event.key !== "Enter" && event.key !== " ") || event.shiftKey || event.ctrlKey || event.altKey) return;
    if (event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    action(event);
  };
  return { onclick: action, onkeydown };
}
