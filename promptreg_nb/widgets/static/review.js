// The entry point of the review widget. In a blind review, Python sends no side or grade until the label is saved.

import { renderCase, renderQuestion, renderReplies } from "./case.js";
import { bindKeys, containsFocus, focusWithoutScroll, h, ignoreKeyRepeat, setChildren } from "./dom.js";
import { formatWinner, renderAgreement, renderEarlierLabels } from "./earlier_labels.js";
import { formatNumber } from "./format.js";
import { defineWidget, renderErrorSlot } from "./host.js";
import { t, translateTerm } from "./i18n.js";
import { renderLockPhase } from "./input_lock.js";
import { RatingsForm } from "./ratings_form.js";
import { QueueController, saveReviewDraft } from "./review_queue.js";

// The controls that are inert while the queue is not ready.
const LOCKABLE_SELECTOR = ".pr-ratings, .pr-choices";

function renderKeyButton(key, text, onclick, attributes = {}) {
  return h("button", { onclick, ...attributes }, h("kbd", key), " ", text);
}

function renderHeader({ annotator, done, total }, host, view) {
  const [doneText, totalText] = [formatNumber(done), formatNumber(total)];
  return h(
    ".pr-row.pr-review-header",
    h("b.pr-count", t`${doneText} of ${totalText} labelled`),
    h("progress.pr-grow", { max: total || 1, value: done }),
    h("span.pr-muted.pr-truncate", t("as "), h("b", annotator)),
    renderKeyButton("U", t("Undo"), () => view.undoLabel(), { disabled: done === 0 }),
    host.renderLanguageSwitch(),
  );
}

function getReplyTitle({ replies, sides }, index) {
  if (replies.length === 1) return t("Both versions gave this reply");
  return [t`Reply ${"AB"[index]}`, sides && ` · ${translateTerm(sides[index])}`];
}

function renderNoteInput(state, view) {
  function oninput(event) {
    state.note = event.target.value;
  }
  function onkeydown(event) {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.stopPropagation();
    view.focusRoot();
  }
  return h("input.pr-grow.pr-note", {
    placeholder: t("Note (C)"),
    "aria-label": t("Note"),
    value: state.note,
    oninput,
    onkeydown,
  });
}

function renderChoices(entry, view) {
  const renderChoice = (key, text, winner) => renderKeyButton(key, text, () => view.saveLabel(winner));
  if (entry.replies.length === 1) return h(".pr-choices", renderChoice("T", t("Save and go on"), "tie"));
  return h(
    ".pr-choices",
    renderChoice("A", t("is better"), "a"),
    renderChoice("T", t("Tie", "review"), "tie"),
    renderChoice("B", t("is better"), "b"),
  );
}

function renderKeyHints() {
  const hints = [
    [t("Optional, before you choose: ")],
    [h("kbd", "1"), "–", h("kbd", "5"), t(" score, ")],
    [h("kbd", "Y"), " ", h("kbd", "N"), t(" answer, ")],
    [h("kbd", "← ↑ ↓ →"), t(" move, ")],
    [h("kbd", "⌫"), t(" take back")],
  ];
  return [h(".pr-hint.pr-keys-on", hints), h(".pr-hint.pr-keys-off", t("Click anywhere here to use the keyboard."))];
}

function renderEntry(state, form, view) {
  const { entry, rubric, done, total } = state.page;
  const columns = entry.replies.map((sample, index) => ({
    title: getReplyTitle(entry, index),
    sample,
    footer: form.columns[index],
  }));
  return [
    renderQuestion(entry),
    renderEarlierLabels(entry),
    renderReplies(columns, {
      showGrades: Boolean(entry.sides),
      rubric,
      rules: entry.rules,
      divergence: entry.divergence,
    }),
    h(
      ".pr-row",
      renderNoteInput(state, view),
      rubric &&
        renderKeyButton("D", t("Dimensions"), () => view.toggleDimensions(), {
          "aria-pressed": Boolean(state.showDimensions),
        }),
      renderKeyButton("L", t("Later"), () => view.deferEntry(), { disabled: total - done < 2 }),
    ),
    renderChoices(entry, view),
    renderErrorSlot("default"),
    h(".pr-hint.pr-phase", { role: "status" }),
    renderKeyHints(),
  ];
}

// Render the label that was just saved, with the run's result for the same replies.
function renderLastLabel(state) {
  const { last, rubric } = state.page;
  const { human_winner: humanWinner, run_winner: runWinner, rules, sides } = last;
  const firstSide = translateTerm(sides[0]);
  const body = h(".pr-stack");
  function setExpanded(isExpanded) {
    state.isLastLabelExpanded = isExpanded;
    if (isExpanded) setChildren(body, renderEarlierLabels(last), renderCase(last.case, { rubric, rules, sides }));
  }
  setExpanded(state.isLastLabelExpanded);
  return h(
    "details.pr-card.pr-last-label",
    { open: Boolean(state.isLastLabelExpanded), ontoggle: (event) => setExpanded(event.target.open) },
    h(
      "summary",
      h("span", t("Last saved: "), h("b", last.case.case_id)),
      !last.has_identical_replies && h("span", t`A was ${firstSide.toLowerCase()}`),
      h("span", t("You: "), h("b", formatWinner(humanWinner))),
      h("span", t("The run: "), h("b", runWinner ? formatWinner(runWinner) : translateTerm(last.case.outcome))),
      renderAgreement(humanWinner, runWinner),
      h("span.pr-reason", last.queue_reason),
    ),
    body,
  );
}

function renderEmptyQueue({ total, file }) {
  return h(
    ".pr-card.pr-finished",
    h("b", total ? t("Everything is labelled.") : t("There is nothing to review in this run.")),
    total > 0 && h(".pr-muted", t`Your labels are in ${file}.`),
  );
}

function buildKeyHandlers(view) {
  const handlers = {
    a: () => view.saveLabel("a"),
    b: () => view.saveLabel("b"),
    t: () => view.saveLabel("tie"),
    u: () => view.undoLabel(),
    l: () => view.deferEntry(),
    d: () => view.toggleDimensions(),
    c: () => view.focusNote(),
  };
  for (const key of "0123456789yn") handlers[key] = () => view.activeForm?.enterKey(key);
  return {
    ...ignoreKeyRepeat(handlers),
    ArrowLeft: () => view.activeForm?.moveCursor(0, -1),
    ArrowRight: () => view.activeForm?.moveCursor(0, 1),
    ArrowUp: () => view.activeForm?.moveCursor(-1, 0),
    ArrowDown: () => view.activeForm?.moveCursor(1, 0),
    Backspace: () => view.activeForm?.clearPreviousCell(),
  };
}

class ReviewView {
  #root;
  #host;
  #state;
  #queue;
  #form = null;

  constructor(root, host) {
    this.#root = root;
    this.#host = host;
    this.#state = host.state;
    this.#queue = host.state.queue;
  }

  get isReady() {
    return this.#queue.phase === "ready";
  }

  get activeForm() {
    return this.isReady ? this.#form : null;
  }

  renderPage() {
    const state = this.#state;
    const { page } = state;
    // A late response must not take the focus from another cell.
    const hadFocus = containsFocus(this.#root);
    this.#form = page.entry && new RatingsForm(state, () => this.#handleFormRender());
    const body = page.entry ? renderEntry(state, this.#form, this) : renderEmptyQueue(page);
    const header = renderHeader(page, this.#host, this);
    setChildren(this.#root, h(".pr-stack", header, body, page.last && renderLastLabel(state)));
    this.renderPhase();
    if (hadFocus) this.focusRoot();
  }

  renderPhase() {
    renderLockPhase(this.#root, this.#queue.phase, LOCKABLE_SELECTOR);
  }

  scrollToTop() {
    if (containsFocus(this.#root)) this.#root.querySelector(".pr-review-header").scrollIntoView({ block: "nearest" });
  }

  focusRoot() {
    focusWithoutScroll(this.#root);
  }

  focusNote() {
    if (this.#queue.phase !== "locked") this.#root.querySelector(".pr-note")?.focus();
  }

  isNoteFocused() {
    return containsFocus(this.#root) && document.activeElement.matches(".pr-note");
  }

  saveLabel(winner) {
    const { ratings, note } = this.#state;
    if (this.#form) this.#queue.submitAction("save_label", { winner, ratings, note });
  }

  undoLabel() {
    if (this.#state.page.done > 0) this.#queue.submitAction("undo_label");
  }

  deferEntry() {
    if (this.#form) this.#queue.submitAction("defer_entry");
  }

  toggleDimensions() {
    if (!this.isReady) return;
    this.#state.showDimensions = !this.#state.showDimensions;
    this.renderPage();
  }

  #handleFormRender() {
    saveReviewDraft(this.#state);
    if (containsFocus(this.#root)) this.focusRoot();
  }
}

async function mountReview(root, host) {
  const { state } = host;
  state.queue ??= new QueueController(host);
  const { queue } = state;
  const view = new ReviewView(root, host);
  queue.view = view;
  root.classList.add("pr-review");
  root.addEventListener("input", () => saveReviewDraft(state));
  root.addEventListener("keydown", () => view.isReady || queue.extendLock(), true);
  root.addEventListener("focusout", () => queue.handleFocusOut());
  if (state.page) view.renderPage();
  else queue.showPage(await host.callAction("get_page"));
  bindKeys(root, buildKeyHandlers(view));
}

export default defineWidget(mountReview);
