// Conversations side by side, a row for each turn. Turns and divergences come from widgets/transcripts.py.

import { computeDiffLayers, highlightRanges } from "./diff.js";
import { h, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { renderRuleName } from "./grades.js";
import { t, translateTerm } from "./i18n.js";

// A longer conversation has its unmarked turns collapsed.
const MAX_EXPANDED_TURNS = 12;
const MIN_COLLAPSED_TURNS = 3;
const MAX_RESULT_CHARS = 10_000;
const HIGHLIGHT_TAGS = { lead: "span.pr-lead", check: "mark.pr-check", veto: "mark" };

// Return a <details> whose content is rendered when it is first opened.
function renderCollapsed(selector, summary, renderContent) {
  const content = h("");
  function ontoggle() {
    if (!content.hasChildNodes()) setChildren(content, renderContent());
  }
  return h(`details${selector}`, { ontoggle }, h("summary", summary), content);
}

export function renderToolResult(result) {
  const size = formatNumber(result.length);
  return renderCollapsed(".pr-result", t`Result (${size} characters)`, () => {
    const text = h("pre", result.slice(0, MAX_RESULT_CHARS));
    function onclick(event) {
      setChildren(text, result);
      setChildren(event.target.parentElement, text);
    }
    return [text, result.length > MAX_RESULT_CHARS && h("button", { onclick }, t("Show all"))];
  });
}

function renderStep(step, diffLayers, isDivergence) {
  const getLayers = (field) =>
    (step.highlights ?? [])
      .filter((highlight) => highlight.field === field)
      .map(({ kind, id, ranges }) => ({ tag: HIGHLIGHT_TAGS[kind], title: id, ranges }));
  const text = highlightRanges(step.text, [...diffLayers, ...getLayers("text")]);
  const attributes = { "data-kind": step.kind, "data-divergence": isDivergence };
  if (step.kind === "call") {
    const name = h("b", `${t("Tool call")}: `, highlightRanges(step.name, getLayers("name")));
    return h(".pr-step", attributes, h("pre", name, " ", text), step.result != null && renderToolResult(step.result));
  }
  const content = step.text ? text : h("span.pr-muted", t("The reply is empty."));
  return h(".pr-step", attributes, h(".pr-label", translateTerm(step.kind)), h(".pr-text", { dir: "auto" }, content));
}

function listFailures(sample, number) {
  return [...sample.vetoes, ...sample.checks.filter((check) => !check.met)].filter(({ turn }) => turn === number);
}

class TranscriptView {
  #columns;
  #options;
  #turnCount;
  // The rendered turns that a link can scroll to, by number.
  #turnElements = new Map();

  constructor(columns, options) {
    this.#columns = columns;
    this.#options = options;
    this.#turnCount = Math.max(...columns.map(({ sample }) => sample.turns?.length ?? 0));
  }

  render() {
    const titles = this.#columns.map(({ title }) => h("b.pr-truncate", title));
    const attributes = { style: `--pr-column-count: ${titles.length}` };
    return h(".pr-transcript", attributes, this.#renderLinks(), h(".pr-turn-titles", titles), this.#renderTurns());
  }

  #renderLinks() {
    const { divergence, showGrades } = this.#options;
    const renderLink = (number, ...label) =>
      h("button", { onclick: () => this.#turnElements.get(number)?.scrollIntoView() }, label);
    const failureLinks = this.#columns.map(({ side, sample: { first_failing_turn: number } }) => {
      const prefix = side && `${translateTerm(side)}: `;
      return number && renderLink(number, prefix, t`first fails in turn ${number}`);
    });
    const count = this.#turnCount;
    const isSame = this.#columns.length > 1 && this.#columns.every(({ sample }) => sample.turns);
    return h(
      ".pr-row.pr-turn-links",
      h("span.pr-label", count === 1 ? t`${count} turn` : t`${count} turns`),
      divergence
        ? renderLink(divergence.turn, t`Diverges in turn ${divergence.turn}`)
        : isSame && h("span.pr-label", t("The conversations are the same.")),
      showGrades && failureLinks,
    );
  }

  #isMarked(number) {
    const { divergence, showGrades } = this.#options;
    if (number === divergence?.turn) return true;
    // A blind review shows every turn that can differ.
    if (!showGrades) return number > (divergence?.turn ?? 0);
    const hasFinding = ({ sample }) =>
      listFailures(sample, number).length > 0 || sample.turns?.[number - 1]?.some((step) => step.highlights);
    return this.#columns.some(hasFinding);
  }

  #renderTurns() {
    const count = this.#turnCount;
    const groups = [];
    for (let number = 1; number <= count; number++) {
      const isNearMark = this.#isMarked(number) || this.#isMarked(number + 1);
      const isExpanded = count <= MAX_EXPANDED_TURNS || number === 1 || number === count || isNearMark;
      if (groups.at(-1)?.isExpanded !== isExpanded) groups.push({ isExpanded, numbers: [] });
      groups.at(-1).numbers.push(number);
    }
    return groups.map(({ isExpanded, numbers }) => {
      const renderGroup = () => numbers.map((number) => this.#renderTurn(number));
      if (isExpanded || numbers.length < MIN_COLLAPSED_TURNS) return renderGroup();
      const range = `${numbers[0]}–${numbers.at(-1)}`;
      return renderCollapsed(".pr-collapsed-turns", t`Turns ${range}`, renderGroup);
    });
  }

  #renderTurn(number) {
    const { divergence } = this.#options;
    const sides = this.#columns.map(({ sample }) => sample.turns?.[number - 1] ?? []);
    const [first] = sides[0];
    const hasSharedUser = sides.every(([step]) => step?.kind === "user" && step.text === first.text);
    const isDivergence = number === divergence?.turn;
    const cells = this.#renderCells(number, sides, hasSharedUser ? 1 : 0);
    const element = h(
      ".pr-turn",
      { "data-turn": String(number), "data-same": !divergence || number < divergence.turn },
      h(
        ".pr-row.pr-turn-heading",
        h("b", t`Turn ${number}`),
        isDivergence && h("span.pr-badge", { "data-status": "inconclusive" }, "≠ ", t("Diverges here")),
      ),
      hasSharedUser && renderStep(first, [], false),
      cells,
    );
    this.#turnElements.set(number, element);
    return element;
  }

  // Render each side's `steps` from `startIndex`. A step is compared with the other side's at the same index.
  #renderCells(number, sides, startIndex) {
    const { divergence, showDiff, showGrades } = this.#options;
    const layersByStep = sides[0].map(({ kind, name }, index) => {
      const texts = sides.map(
        (steps) => steps[index]?.kind === kind && steps[index].name === name && steps[index].text,
      );
      return computeDiffLayers(this.#columns, showDiff && number >= divergence?.turn ? texts : []);
    });
    return this.#columns.map(({ title, sample }, column) => {
      const steps = sides[column].slice(startIndex).map((step, offset) => {
        const index = startIndex + offset;
        const isDivergence = number === divergence?.turn && index === divergence.step_index;
        return renderStep(step, layersByStep[index]?.[column] ?? [], isDivergence);
      });
      const failures = showGrades ? listFailures(sample, number) : [];
      const note = sides[column].length ? t("No reply.") : t("Not reached.");
      return h(
        ".pr-turn-cell",
        { "data-status": failures.length > 0 && "failed" },
        h(".pr-label.pr-cell-title", cloneNodes(title)),
        failures.length > 0 && this.#renderFailures(failures, number === sample.first_failing_turn),
        steps.length ? steps : h(".pr-muted", note),
      );
    });
  }

  #renderFailures(failures, isFirst) {
    const label = isFirst ? t("First failing turn") : translateTerm("failed");
    const names = failures.map(({ id }) => renderRuleName(id, this.#options.rules));
    return h(".pr-row.pr-turn-failures", h("span.pr-badge", { "data-status": "failed" }, `✕ ${label}`), names);
  }
}

// A node has one parent, and a column's title is displayed in several.
function cloneNodes(content) {
  return [content].flat(Infinity).map((item) => (item instanceof Node ? item.cloneNode(true) : item));
}

// `columns` and `options` are those of `renderReplies`.
export function renderTranscript(columns, options) {
  return new TranscriptView(
    columns.map((column) => ({ ...column, title: cloneNodes(column.title) })),
    options,
  ).render();
}
