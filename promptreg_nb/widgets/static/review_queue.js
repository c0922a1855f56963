// Review queue navigation. The kernel may respond late, so input stays bound to the entry that is displayed.

import { deleteDraft, loadDraft, saveDraft } from "./drafts.js";
import { t } from "./i18n.js";
import { InputLock } from "./input_lock.js";

function createEmptyRatings() {
  return { score: null, passed: null, dimensions: {}, vetoes: {} };
}

function getDraftKey(entry) {
  return `review:${entry.key}`;
}

// Ratings are stored under `marks`, keyed by reply, since the order of A and B changes when the kernel restarts.
export function saveReviewDraft({ page: { entry }, ratings, note }) {
  if (!entry) return;
  const emptyJson = JSON.stringify(createEmptyRatings());
  if (!note && ratings.every((replyRatings) => JSON.stringify(replyRatings) === emptyJson)) {
    deleteDraft(getDraftKey(entry));
  } else {
    const marks = Object.fromEntries(entry.reply_keys.map((key, index) => [key, ratings[index]]));
    saveDraft(getDraftKey(entry), { note, marks });
  }
}

// After an undo, `page.draft` has the ratings and note of the retracted label.
function loadReviewDraft({ entry, draft: retracted }) {
  const draft = entry && loadDraft(getDraftKey(entry));
  const getRatings = (index) =>
    draft?.marks[entry.reply_keys[index]] ?? retracted?.ratings[index] ?? createEmptyRatings();
  return { note: draft?.note ?? retracted?.note ?? "", ratings: [getRatings(0), getRatings(1)] };
}

export class QueueController extends InputLock {
  #host;
  #state;
  #resolveNoteBlur;
  // The response to a saved label whose note has not been saved yet.
  #labelResponse = null;

  constructor(host) {
    super();
    this.#host = host;
    this.#state = host.state;
  }

  showPage(page) {
    Object.assign(this.#state, { page, cursor: 0 }, loadReviewDraft(page));
    this.view.renderPage();
    this.view.scrollToTop();
  }

  handleFocusOut() {
    // The note stays the active element when the window loses the focus, and typing resumes there.
    setTimeout(() => this.view.isNoteFocused() || this.#resolveNoteBlur?.());
  }

  // Call the action `name` on the displayed entry, and show the page that it returns.
  async submitAction(name, args = {}) {
    if (this.phase === "ready") await this.runRequest(() => this.#sendAction(name, args));
    else this.extendLock();
  }

  async #sendAction(name, args) {
    try {
      const request = { step: this.#state.page.step, ...args };
      const isLabelRequest = name === "save_label" || this.#labelResponse;
      const page = await (isLabelRequest ? this.#saveLabel(request) : this.#host.callAction(name, request));
      await this.#waitForNoteBlur();
      this.showPage(page);
      if (page.stale) throw new Error(t("This review had moved on in another view. Here is where it stands."));
    } catch (error) {
      const prefix = this.#labelResponse
        ? t("The label is saved, but the note is not. Choose again to retry.")
        : t("Not saved.");
      this.#host.showError(name === "defer_entry" ? error.message : `${prefix} ${error.message}`);
    }
  }

  async #waitForNoteBlur() {
    if (!this.view.isNoteFocused()) return;
    this.setPhase("editing_note");
    await new Promise((resolve) => {
      this.#resolveNoteBlur = resolve;
    });
    this.setPhase("pending");
  }

  async #saveLabel(request) {
    // After a failed amendment the label is already saved, and only the note is sent again.
    const savedNote = this.#labelResponse ? null : request.note;
    this.#labelResponse ??= await this.#host.callAction("save_label", request);
    await this.#saveLateNote(savedNote);
    const page = this.#labelResponse;
    this.#labelResponse = null;
    if (!page.stale) deleteDraft(getDraftKey(this.#state.page.entry));
    return page;
  }

  // A note typed after the choice belongs to the entry that is still displayed, so it amends that entry's label.
  async #saveLateNote(initialNote) {
    let savedNote = initialNote;
    while (!this.#labelResponse.stale) {
      if (this.#state.note === savedNote) await this.#waitForNoteBlur();
      if (this.#state.note === savedNote) break;
      savedNote = this.#state.note;
      const request = { step: this.#labelResponse.step, note: savedNote };
      this.#labelResponse = await this.#host.callAction("amend_note", request);
      await this.#waitForNoteBlur();
    }
  }
}
