// The runtime of a view: language selection, error display and requests to Python.

import { containsFocus, focusWithoutScroll, h, renderSegmentedControl, setChildren } from "./dom.js";
import { tryStorage } from "./drafts.js";
import { getLanguage, setLanguage, t } from "./i18n.js";

const LANGUAGE_STORAGE_KEY = "promptreg-language";
const LANGUAGE_OPTIONS = Object.entries({ en: "EN", zh: "中文" });
// After this delay a warning is displayed. The request stays pending.
const RESPONSE_TIMEOUT_MS = 5000;

function getTimeoutMessage() {
  return t("Python has not answered. The kernel may be busy; if it was restarted, run this cell again.");
}

function getDefaultLanguage() {
  const isChinese = document.documentElement.lang.startsWith("zh") || navigator.language.startsWith("zh");
  return tryStorage(() => localStorage.getItem(LANGUAGE_STORAGE_KEY)) || (isChinese ? "zh" : "en");
}

// Render the container for errors of `host.callAction(name, args, slotName)`, beside the control that calls it.
// If that slot is not in the DOM, the error goes to the slot "default", or else above the view.
export function renderErrorSlot(slotName) {
  return h(".pr-error-slot", { "data-slot": slotName });
}

// After any keydown that propagates to the document from a cell, JupyterLab cancels the input events
// `insertLineBreak`, `historyUndo` and `historyRedo`.
function isolateTextInput(event) {
  if (event.target.matches("textarea, input")) event.stopPropagation();
}

export class Host {
  // The view's state. It outlives the view's DOM, which is rebuilt when the language changes.
  state = {};
  #element;
  #transport;
  #mountView;
  #alert = h(".pr-error", { role: "alert" });
  #listeners = {};
  #hasTimedOut = false;

  // `transport` is { sendRequest(name, args), subscribe(handler) }. `mountView(root, host)` is async.
  constructor(element, transport, mountView, language) {
    this.#element = element;
    this.#transport = transport;
    this.#mountView = mountView;
    setLanguage(language || getDefaultLanguage());
    transport.subscribe((event, data) => this.#listeners[event]?.(data));
  }

  // Mount the view in a new root element, which replaces the previous one.
  renderView({ takeFocus = false } = {}) {
    this.#listeners = {};
    const root = h(".pr-view", { tabindex: 0, onkeydown: isolateTextInput });
    // The attribute disables JupyterLab's single-key shortcuts; the classes stop MathJax from parsing "$5 or $10".
    const attributes = { lang: getLanguage(), "data-lm-suppress-shortcuts": "true" };
    const previousRoot = this.#element.querySelector(".pr-view");
    const container = h(".pr.mathjax_ignore.tex2jax_ignore", attributes, renderErrorSlot("top"), root);
    // An empty view would collapse, and the notebook would scroll away from it.
    if (previousRoot) root.style.minHeight = `${previousRoot.offsetHeight}px`;
    // The focus moves before the previous view is removed, or JupyterLab would move it to the cell.
    const previousContainers = [...this.#element.children];
    this.#element.append(container);
    if (takeFocus) focusWithoutScroll(root);
    for (const previous of previousContainers) previous.remove();
    // The next input clears an error. A timeout stays until Python responds, or keys would appear to be ignored.
    for (const event of ["click", "keydown"]) {
      root.addEventListener(event, () => this.#hasTimedOut || this.showError(null), true);
    }
    this.#mountView(root, this)
      .catch((error) => this.showError(error.message))
      .finally(() => root.style.removeProperty("min-height"));
  }

  renderLanguageSwitch() {
    return renderSegmentedControl(LANGUAGE_OPTIONS, getLanguage(), (language) => {
      setLanguage(language);
      tryStorage(() => localStorage.setItem(LANGUAGE_STORAGE_KEY, language));
      this.renderView({ takeFocus: true });
    });
  }

  // Display `message` in the slot `slotName`; null clears the current error.
  showError(message, slotName = "default") {
    this.#hasTimedOut = message === getTimeoutMessage();
    setChildren(this.#alert, message);
    if (!message) return;
    const findSlot = (name) => this.#element.querySelector(`[data-slot="${name}"]`);
    (findSlot(slotName) ?? findSlot("default") ?? findSlot("top")).append(this.#alert);
    if (containsFocus(this.#element)) this.#alert.scrollIntoView({ block: "nearest" });
  }

  // Set the handler of `BaseWidget.emit_event(event, data)`.
  setListener(event, handler) {
    this.#listeners[event] = handler;
  }

  // Return the result of the Python action `name`. An error is displayed in the slot `slotName` and rethrown.
  async callAction(name, args = {}, slotName = "default") {
    const timer = setTimeout(() => this.showError(getTimeoutMessage(), slotName), RESPONSE_TIMEOUT_MS);
    try {
      const result = await this.#transport.sendRequest(name, args);
      if (this.#hasTimedOut) this.showError(null);
      return result;
    } catch (error) {
      this.showError(error.message, slotName);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

function createKernelTransport(model) {
  const pendingRequests = new Map();
  const sendRequest = (name, args) =>
    new Promise((resolve, reject) => {
      // Every view of a widget receives every response, so ids must be unique across views.
      const id = Math.random().toString(36).slice(2);
      pendingRequests.set(id, { resolve, reject });
      try {
        model.send({ id, name, args, language: getLanguage() });
      } catch (cause) {
        reject(new Error(getTimeoutMessage(), { cause }));
      }
    });
  const subscribe = (handler) =>
    model.on("msg:custom", (message) => {
      const { id, event, data, error } = JSON.parse(message);
      if (event) handler(event, data);
      else if (error) pendingRequests.get(id)?.reject(new Error(error));
      else pendingRequests.get(id)?.resolve(data);
      pendingRequests.delete(id);
    });
  return { sendRequest, subscribe };
}

// Return the anywidget definition of the view that `mountView(root, host)` renders.
export function defineWidget(mountView) {
  return {
    render({ model, el }) {
      new Host(el, createKernelTransport(model), mountView, model.get("language")).renderView();
    },
  };
}
