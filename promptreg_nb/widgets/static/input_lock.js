// Ignores input during a request and just after a late response, so that no key acts on an item the user has not seen.

import { containsFocus, focusWithoutScroll, setChildren } from "./dom.js";
import { t } from "./i18n.js";

// After a slower response, the user may not notice that the item changed.
const LATE_RESPONSE_MS = 500;
// After a late response, or input during a request, keys are ignored until none is pressed for this long.
const INPUT_IDLE_MS = 700;

export class InputLock {
  // "ready", "pending" (a request is in flight), "editing_note" (waiting for the note to lose the focus) or "locked".
  phase = "ready";
  // The current view, which has a method `renderPhase`. A language change replaces it.
  view;
  #unlockTimer;
  #hadInput = false;

  extendLock() {
    this.#hadInput = true;
    if (this.phase === "locked") this.#lockUntilIdle();
  }

  // Await `request()` in the phase "pending".
  async runRequest(request) {
    const startTime = performance.now();
    clearTimeout(this.#unlockTimer);
    this.#hadInput = false;
    this.setPhase("pending");
    try {
      await request();
    } finally {
      if (this.#hadInput || performance.now() - startTime > LATE_RESPONSE_MS) this.#lockUntilIdle();
      else this.setPhase("ready");
    }
  }

  setPhase(phase) {
    this.phase = phase;
    this.view.renderPhase();
  }

  #lockUntilIdle() {
    this.setPhase("locked");
    clearTimeout(this.#unlockTimer);
    this.#unlockTimer = setTimeout(() => this.setPhase("ready"), INPUT_IDLE_MS);
  }
}

function getPhaseText(phase) {
  if (phase === "pending") return t("Waiting for the kernel…");
  if (phase === "locked") return t("Keys resume when you stop typing.");
  return phase === "editing_note" && t("Press Enter to finish the note and go on.");
}

// Show `phase` in `root`. The elements that match `lockableSelector` are inert unless it is "ready".
export function renderLockPhase(root, phase, lockableSelector) {
  const isLocked = phase !== "ready";
  // An inert element loses the focus, and the keys would go to the notebook.
  if (isLocked && containsFocus(root) && document.activeElement.closest(lockableSelector)) focusWithoutScroll(root);
  root.setAttribute("aria-busy", String(isLocked));
  for (const element of root.querySelectorAll(lockableSelector)) element.inert = isLocked;
  for (const element of root.querySelectorAll(".pr-phase")) setChildren(element, getPhaseText(phase));
}
