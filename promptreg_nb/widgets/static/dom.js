// DOM construction and key bindings. Strings are inserted only as text nodes, so a reply is never parsed as HTML.

// Control characters and bidirectional overrides hide or reorder text, so they are escaped, as in utils/text.py.
// biome-ignore lint/suspicious/noControlCharactersInRegex: the pattern exists to match them.
const CONTROL_CHARACTERS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const BUTTON_SELECTOR = "button:enabled, input[type=checkbox]";
const TEXT_INPUT_SELECTOR = "textarea, select, input:not([type=checkbox], [type=radio])";

export function escapeControlCharacters(text) {
  const escapeCharacter = (char) => (char > "\xff" ? "\\u" : "\\x") + char.charCodeAt(0).toString(16).padStart(2, "0");
  return text.replace(/\r(?=\n|$)/g, "").replace(CONTROL_CHARACTERS, escapeCharacter);
}

export function containsFocus(element) {
  return element.contains(document.activeElement);
}

export function focusWithoutScroll(element) {
  element?.focus({ preventScroll: true });
}

// Replace the children of `element` and return it. Arrays are flattened; null, false and "" are omitted.
export function setChildren(element, ...children) {
  const nodes = children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : escapeControlCharacters(String(child))));
  const focused = containsFocus(element) && document.activeElement;
  const focusIndex = focused && [...element.querySelectorAll(BUTTON_SELECTOR)].indexOf(focused);
  element.replaceChildren(...nodes);
  // Removing the focused button would move the focus to the body, and the key bindings would stop working.
  if (focused && !focused.isConnected) {
    focusWithoutScroll(element.querySelectorAll(BUTTON_SELECTOR)[focusIndex] ?? element.closest("[tabindex]"));
  }
  return element;
}

// Create an element, as in hyperscript: h("button.pr-primary", { onclick }, "Save"). The attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("aria-")) element.setAttribute(name, String(value));
    else if (name === "value") element.value = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

// Render a single-choice button group. `options` are [value, label] pairs.
export function renderSegmentedControl(options, selectedValue, onSelect) {
  const renderButton = ([value, label]) =>
    h("button", { "aria-pressed": value === selectedValue, onclick: () => onSelect(value) }, label);
  return h(".pr-segmented", { role: "group" }, options.map(renderButton));
}

// Call `handlers[event.key]` on keydown, except in a text input or with a modifier key.
export function bindKeys(element, handlers) {
  element.addEventListener("keydown", (event) => {
    const isTyping = event.isComposing || event.target.matches(TEXT_INPUT_SELECTOR);
    const handler = handlers[event.key];
    if (!handler || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    handler(event);
  });
}

// Return `handlers` for both letter cases, ignoring auto-repeat, which would submit decisions on unread items.
export function ignoreKeyRepeat(handlers) {
  const entries = Object.entries(handlers).flatMap(([key, handler]) =>
    [key, key.toUpperCase()].map((name) => [name, (event) => event.repeat || handler()]),
  );
  return Object.fromEntries(entries);
}
