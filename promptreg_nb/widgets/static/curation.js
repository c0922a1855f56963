// The entry point of the curation widget: the tabs, the key bindings and the requests to Python.

import { renderCandidates } from "./candidates.js";
import {
  bindKeys,
  containsFocus,
  focusWithoutScroll,
  h,
  ignoreKeyRepeat,
  renderSegmentedControl,
  setChildren,
} from "./dom.js";
import { formatNumber } from "./format.js";
import { renderHealth } from "./health.js";
import { defineWidget } from "./host.js";
import { t } from "./i18n.js";
import { InputLock, renderLockPhase } from "./input_lock.js";

// The controls that are inert while input is locked.
const LOCKABLE_SELECTOR = ".pr-card label, .pr-card button";

class CurationView {
  #root;
  #host;
  #state;

  constructor(root, host) {
    this.#root = root;
    this.#host = host;
    this.#state = host.state;
  }

  // The candidate that input acts on, if any.
  get activeCandidate() {
    const { lock, tab, page } = this.#state;
    return lock.phase === "ready" && tab === "candidates" && page.candidate;
  }

  renderPage() {
    const { page, tab, health } = this.#state;
    const tabs = [
      ["candidates", `${t("Candidates")} ${formatNumber(page.counts.open ?? 0)}`],
      ["health", t("Health")],
    ];
    const header = h(
      ".pr-row",
      h("b", page.suite),
      renderSegmentedControl(tabs, tab, (name) => this.#openTab(name)),
      h(".pr-grow"),
      this.#host.renderLanguageSwitch(),
    );
    const body = tab === "health" ? renderHealth(health) : renderCandidates(this.#state, this);
    setChildren(this.#root, h(".pr-curate.pr-stack", header, body, h(".pr-hint.pr-phase", { "aria-live": "polite" })));
    this.renderPhase();
  }

  renderPhase() {
    renderLockPhase(this.#root, this.#state.lock.phase, LOCKABLE_SELECTOR);
  }

  saveDecision(status) {
    if (!this.activeCandidate) return;
    this.#loadPage("save_decision", {
      case_id: this.activeCandidate.case.case_id,
      status,
      changes: this.#state.changes,
    });
  }

  moveSelection(offset) {
    if (!this.activeCandidate || this.#state.changes) return;
    this.#loadPage("get_page", { position: this.#state.page.position + offset });
  }

  addAccepted() {
    const { file, sheet } = this.#state.page.destinations[this.#state.destinationIndex];
    this.#loadPage("add_accepted", { file, sheet });
  }

  // Open the edit form with `changes`, or close it if `changes` is null.
  setChanges(changes) {
    if (!this.activeCandidate) return;
    this.#state.changes = changes;
    this.renderPage();
    focusWithoutScroll(this.#root.querySelector("textarea") ?? this.#root);
  }

  async #loadPage(actionName, args) {
    const state = this.#state;
    if (state.lock.phase === "pending") return;
    try {
      await state.lock.runRequest(async () => {
        state.page = await this.#host.callAction(actionName, args);
        state.changes = null;
        this.#renderResponse();
      });
    } catch {
      // The host displays the error, and the form keeps its input.
    }
  }

  async #openTab(tab) {
    if (tab === "health") this.#state.health = await this.#host.callAction("get_health_page");
    this.#state.tab = tab;
    this.#renderResponse();
  }

  // A late response must not take the focus from another cell.
  #renderResponse() {
    const hadFocus = containsFocus(this.#root);
    this.renderPage();
    if (hadFocus) focusWithoutScroll(this.#root);
  }
}

function bindCurationKeys(root, state, view) {
  // `bindKeys` ignores text inputs, where Escape must cancel too. The capture phase precedes their handlers.
  function cancelOnEscape(event) {
    if (event.key !== "Escape" || event.isComposing || !state.changes || !view.activeCandidate) return;
    event.preventDefault();
    event.stopPropagation();
    view.setChanges(null);
  }
  // Arrow keys decide nothing, and holding one down must not prolong the lock.
  function extendLockOnTyping(event) {
    if (state.lock.phase !== "ready" && !event.key.startsWith("Arrow")) state.lock.extendLock();
  }
  root.addEventListener("keydown", extendLockOnTyping, { capture: true });
  root.addEventListener("keydown", cancelOnEscape, { capture: true });
  bindKeys(root, {
    ...ignoreKeyRepeat({
      a: () => state.changes || view.saveDecision("accepted"),
      r: () => state.changes || view.saveDecision("rejected"),
      e: () => view.setChanges(state.changes ?? {}),
    }),
    ArrowLeft: () => view.moveSelection(-1),
    ArrowRight: () => view.moveSelection(1),
  });
}

async function mountCuration(root, host) {
  const { state } = host;
  state.page ??= await host.callAction("load_first_page");
  state.tab ??= state.page.total ? "candidates" : "health";
  // A workbook has no default sheet: -1 makes the user choose one.
  state.destinationIndex ??= state.page.destinations[0]?.sheet ? -1 : 0;
  const view = new CurationView(root, host);
  state.lock ??= new InputLock();
  state.lock.view = view;
  bindCurationKeys(root, state, view);
  if (state.tab === "health") state.health ??= await host.callAction("get_health_page");
  view.renderPage();
}

export default defineWidget(mountCuration);
