// Translation of UI text. The English at the call site is the message id in locale/zh.po, which Python uses too.

// assets.py generates this module.
import { CHINESE, TERM_ICONS, TERMS } from "./catalog.js";
import { h } from "./dom.js";

let currentLanguage = "en";

export function getLanguage() {
  return currentLanguage;
}

export function setLanguage(language) {
  currentLanguage = language;
}

function getPattern(english, context) {
  const messageId = context ? `${context}\u0004${english}` : english;
  return currentLanguage === "zh" && Object.hasOwn(CHINESE, messageId) ? CHINESE[messageId] : english;
}

// Call it with a string literal and an optional context, or as the tag of a template literal.
export function t(message, ...values) {
  if (typeof message === "string") return getPattern(message, values[0]);
  const english = message.reduce((text, part, index) => `${text}{${index - 1}}${part}`);
  return getPattern(english).replace(/\{(\d+)\}/g, (_, index) => values[index]);
}

export function translateTerm(key) {
  return Object.hasOwn(TERMS, key) ? getPattern(TERMS[key]) : key;
}

export function translateCategory(name) {
  return name === "uncategorized" ? t("uncategorized", "keyword") : name;
}

export function getTermIcon(key) {
  return TERM_ICONS[key];
}

export function renderBadge(key) {
  const icon = getTermIcon(key);
  return h(
    "span.pr-badge",
    { "data-status": key },
    icon && h("span", { "aria-hidden": true }, icon),
    translateTerm(key),
  );
}
