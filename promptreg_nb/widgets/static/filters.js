// The workbench's filter bar. A filter is a list of "kind:value" tags (see facets.py) and a search string.

import { h, renderSegmentedControl, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { getTermIcon, t, translateCategory, translateTerm } from "./i18n.js";

const SEARCH_DEBOUNCE_MS = 150;
const SEARCH_EXIT_KEYS = ["Enter", "Escape", "ArrowDown"];
const CASE_FLAGS = ["regression", "fix", "vetoed", "critical", "unstable", "holdout"];

export function splitTag(tag) {
  const colonIndex = tag.indexOf(":");
  return [tag.slice(0, colonIndex), tag.slice(colonIndex + 1)];
}

// Return the label of a tag that only a chart can set, or undefined for a tag that has its own control.
function formatChartTag(tag, ruleName) {
  const [kind, value] = splitTag(tag);
  const [name, side] = kind.split(".");
  const labels = {
    veto: t("veto"),
    check: t("fails"),
    confusion: t("expected → reply"),
    answer: t("answer"),
    length: t("length"),
    latency: t("latency"),
    cost: t("cost"),
    fell: t("Score fell"),
    rose: t("Score rose"),
    totals: t("Scores"),
  };
  const text = name === "answer" ? t("wrong") : (ruleName ?? value);
  const label = labels[name];
  return label && (side ? t`${translateTerm(side)} ${label}: ${text}` : t`${label}: ${text}`);
}

function renderCount(count = 0) {
  return h("span.pr-muted", ` ${formatNumber(count)}`);
}

export class FilterBar {
  #run;
  #state;
  #applyFilter;
  #focusList;
  #menus;
  #searchInput;
  #searchTimer;
  #outcomes = h(".pr-outcomes");
  #chips = h(".pr-chips");
  #clearButton = h("button.pr-link", { onclick: () => this.#clearFilter() }, t("Clear"));

  // `applyFilter(tags, search)` updates `state`; `search` is optional. `focusList()` re-enables the list's keys.
  constructor(run, state, applyFilter, focusList) {
    this.#run = run;
    this.#state = state;
    this.#applyFilter = applyFilter;
    this.#focusList = focusList;
    const categoryOptions = run.categories.map((name) => [name, translateCategory(name)]);
    const flagOptions = CASE_FLAGS.map((flag) => [flag, translateTerm(flag)]);
    this.#menus = [
      this.#renderMenu("category", t("All categories"), categoryOptions),
      this.#renderMenu("is", t("Any case"), flagOptions),
    ];
    const placeholder = t("Search the text");
    this.#searchInput = h("input.pr-search", {
      type: "search",
      placeholder,
      "aria-label": placeholder,
      value: state.search,
      oninput: () => this.#scheduleSearch(),
      onkeydown: (event) => this.#handleSearchKey(event),
    });
    this.elements = [this.#outcomes, this.#menus, this.#searchInput, this.#clearButton, this.#chips];
  }

  focusSearch() {
    this.#searchInput.focus();
  }

  // Update the controls from the state. `counts` maps each outcome to its number of matching cases.
  updateControls(counts) {
    const { tags, search, ruleName } = this.#state;
    for (const menu of this.#menus) menu.value = this.#getTagValue(menu.name);
    setChildren(this.#outcomes, this.#renderOutcomes(counts));
    const renderChip = (tag) =>
      h(
        "button.pr-truncate",
        { "aria-pressed": true, onclick: () => this.#setTag(splitTag(tag)[0], "") },
        `✕ ${formatChartTag(tag, ruleName)}`,
      );
    setChildren(this.#chips, tags.filter((tag) => formatChartTag(tag)).map(renderChip));
    this.#clearButton.hidden = !tags.length && !search;
  }

  #renderOutcomes(counts) {
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const buildOption = (outcome) => {
      const icon = h("span.pr-icon", { "data-status": outcome }, `${getTermIcon(outcome)} `);
      return [outcome, [icon, translateTerm(outcome), renderCount(counts[outcome])]];
    };
    const outcomes = this.#run.outcomes.filter((outcome) => this.#state.unfilteredCounts[outcome]);
    const options = [["", [t("All"), renderCount(total)]], ...outcomes.map(buildOption)];
    return renderSegmentedControl(options, this.#getTagValue("outcome"), (value) => this.#setTag("outcome", value));
  }

  #renderMenu(kind, label, options) {
    const onchange = (event) => this.#setTag(kind, event.target.value);
    const optionElements = [["", label], ...options].map(([value, text]) => h("option", { value }, text));
    return h("select", { "aria-label": label, name: kind, onchange }, optionElements);
  }

  #getTagValue(kind) {
    return this.#state.tags.map(splitTag).find(([name]) => name === kind)?.[1] ?? "";
  }

  #setTag(kind, value) {
    const otherTags = this.#state.tags.filter((tag) => splitTag(tag)[0] !== kind);
    this.#applyFilter(value ? [...otherTags, `${kind}:${value}`] : otherTags);
  }

  #scheduleSearch() {
    clearTimeout(this.#searchTimer);
    this.#searchTimer = setTimeout(
      () => this.#applyFilter(this.#state.tags, this.#searchInput.value),
      SEARCH_DEBOUNCE_MS,
    );
  }

  #handleSearchKey(event) {
    // An input method uses the same keys to choose a candidate.
    if (event.isComposing || !SEARCH_EXIT_KEYS.includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    clearTimeout(this.#searchTimer);
    if (this.#searchInput.value !== this.#state.search) this.#applyFilter(this.#state.tags, this.#searchInput.value);
    this.#focusList();
  }

  #clearFilter() {
    // The button is about to be hidden, which would move the focus to the body.
    this.#focusList();
    clearTimeout(this.#searchTimer);
    this.#searchInput.value = "";
    this.#applyFilter([], "");
  }
}
