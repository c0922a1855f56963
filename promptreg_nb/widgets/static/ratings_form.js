// The optional ratings under each reply in a review: a grid with one row per question and one column per reply.

import { h, setChildren } from "./dom.js";
import { t } from "./i18n.js";

// A longer scale gets a number input.
const MAX_OPTION_BUTTONS = 11;

function buildScaleOptions([low, high], anchors = {}) {
  const getKey = (value) => (value === 10 && low > 0 ? "0" : String(value));
  const values = Array.from({ length: high - low + 1 }, (_, offset) => low + offset);
  return values.map((value) => ({ value, text: value, key: getKey(value), title: anchors[value] }));
}

function buildYesNoOptions(yesStatus, noStatus) {
  return [
    { value: true, text: t("Yes"), key: "y", status: yesStatus },
    { value: false, text: t("No"), key: "n", status: noStatus },
  ];
}

// A question is { name, detail, options, field, id }. Its value is `ratings[field]`, or `ratings[field][id]`.
function buildQuestions({ entry, rubric, overall_scale: overallScale }, showDimensions) {
  const vetoQuestions = entry.vetoes.map(({ id, text }) => ({
    // A case-specific veto has a generated id, which contains a colon.
    name: id.includes(":") ? t("Breaks this rule") : t`Breaks “${id}”`,
    detail: text !== id && text,
    options: buildYesNoOptions("vetoed", "passed"),
    field: "vetoes",
    id,
  }));
  const dimensions = showDimensions && rubric ? rubric.dimensions : [];
  return [
    { name: t("Overall"), options: buildScaleOptions(overallScale), field: "score" },
    { name: t("Good enough to send"), options: buildYesNoOptions("passed", "failed"), field: "passed" },
    ...vetoQuestions,
    ...dimensions.map(({ id, description, anchors }) => ({
      name: id,
      detail: description,
      options: buildScaleOptions(rubric.scale, anchors),
      field: "dimensions",
      id,
    })),
  ];
}

function getCellValue({ question: { field, id }, ratings }) {
  return id === undefined ? ratings[field] : ratings[field][id];
}

function setCellValue({ question: { field, id }, ratings }, value) {
  if (id === undefined) ratings[field] = value;
  else if (value == null) delete ratings[field][id];
  else ratings[field][id] = value;
}

function findOptionByKey({ question: { options } }, key) {
  return options.length <= MAX_OPTION_BUTTONS && options.find((option) => option.key === key);
}

function renderCellInput(cell, onSelect) {
  const { name, options } = cell.question;
  if (options.length > MAX_OPTION_BUTTONS) {
    const [min, max] = [options[0].value, options.at(-1).value];
    const oninput = ({ target }) => setCellValue(cell, target.value === "" ? null : Number(target.value));
    const value = getCellValue(cell) ?? "";
    return h("input", { type: "number", min, max, placeholder: `${min}–${max}`, value, "aria-label": name, oninput });
  }
  function renderButton({ value, text, title, status = "pass" }) {
    const isPressed = getCellValue(cell) === value;
    function onclick() {
      setCellValue(cell, isPressed ? null : value);
      onSelect();
    }
    return h("button", { title, "data-status": status, "aria-pressed": isPressed, onclick }, text);
  }
  return h(".pr-rating-options", { role: "group", "aria-label": name }, options.map(renderButton));
}

export class RatingsForm {
  #state;
  #onRender;
  #cells;

  // Edits `state.ratings` and `state.cursor`. `columns` has one element per reply.
  constructor(state, onRender) {
    this.#state = state;
    this.#onRender = onRender;
    this.columns = state.page.entry.replies.map(() => h(".pr-ratings"));
    this.#cells = buildQuestions(state.page, state.showDimensions).flatMap((question) =>
      this.columns.map((column, index) => ({ question, column, ratings: state.ratings[index] })),
    );
    this.#setCursor(state.cursor);
  }

  // Set the first cell, from the cursor on, that has an option for `key`.
  enterKey(key) {
    const index = this.#cells.findIndex(
      (cell, cellIndex) => cellIndex >= this.#state.cursor && findOptionByKey(cell, key),
    );
    if (index < 0) return;
    setCellValue(this.#cells[index], findOptionByKey(this.#cells[index], key).value);
    this.#setCursor(index + 1);
  }

  clearPreviousCell() {
    const index = Math.max(this.#state.cursor - 1, 0);
    setCellValue(this.#cells[index], null);
    this.#setCursor(index);
  }

  moveCursor(rowOffset, columnOffset) {
    const index = this.#state.cursor + rowOffset * this.columns.length + columnOffset;
    this.#setCursor(Math.min(index, this.#cells.length - 1));
  }

  #setCursor(index) {
    this.#state.cursor = Math.max(0, Math.min(index, this.#cells.length));
    for (const column of this.columns) {
      const rows = this.#cells.map((cell, cellIndex) => cell.column === column && this.#renderCell(cell, cellIndex));
      setChildren(column, rows);
    }
    this.#onRender();
  }

  #renderCell(cell, index) {
    const { name, detail } = cell.question;
    return h(
      ".pr-rating",
      { "aria-current": index === this.#state.cursor },
      h("", h("b", name), detail && h(".pr-detail", detail)),
      renderCellInput(cell, () => this.#setCursor(index + 1)),
    );
  }
}
