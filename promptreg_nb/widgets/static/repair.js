// The repair panel: displays the estimated cost, runs `pr.repair` on this run, and displays the result.

import { h, setChildren } from "./dom.js";
import { renderErrorSlot } from "./host.js";
import { t } from "./i18n.js";
import { formatEstimate } from "./trial.js";

const POLL_INTERVAL_MS = 2000;
const ERROR_SLOT = "repair";
const DIFF_TAGS = { "-": "del", "+": "ins" };

function renderResult({ lines, diff, prompt, paths }, openEditor) {
  const diffLines = diff.split("\n").map((line) => h("", h(DIFF_TAGS[line[0]] ?? "span", line)));
  const editButton = h("button", { onclick: () => openEditor(prompt) }, t("Open in the editor"));
  const files = paths.map((path) => h("code", path));
  return [
    lines.map((line, index) => h(index ? ".pr-text" : "b.pr-text", line)),
    diff !== "" && h(".pr-text.pr-prompt", diffLines),
    h(".pr-row", prompt != null && editButton, files),
  ];
}

export class RepairPanel {
  #host;
  #state;
  #openEditor;
  #pollTimer;
  #hasEstimate = false;
  #startButton = h("button.pr-primary", { onclick: () => this.#startRepair() }, t("Start repair"));
  #stopButton = h("button", { onclick: () => this.#callAction("stop_repair") }, t("■ Stop"));
  #estimate = h("span.pr-label.pr-estimate");
  #progress = h(".pr-muted.pr-text", { role: "status" });
  #error = h(".pr-trial-error", { role: "alert" });
  #result = h(".pr-stack", { role: "status" });

  // `openEditor(prompt)` replaces the text of the prompt editor.
  constructor(host, openEditor) {
    this.#host = host;
    this.#openEditor = openEditor;
    host.state.repair ??= { isOpen: false, maxCost: "", status: null };
    this.#state = host.state.repair;
    const budgetLabel = t("Spend at most, USD");
    const budgetInput = h("input", {
      "aria-label": budgetLabel,
      placeholder: budgetLabel,
      inputmode: "decimal",
      value: this.#state.maxCost,
      oninput: (event) => {
        this.#state.maxCost = event.target.value;
      },
    });
    const description = t(
      "A model rewords the edits that broke cases, and the gate tests the result. Your prompt is not changed.",
    );
    this.toggleButton = h("button", { onclick: () => this.#togglePanel() }, t("Repair…"));
    this.element = h(
      ".pr-card.pr-stack.pr-repair",
      h(".pr-muted", description),
      h(".pr-row", this.#startButton, this.#stopButton, this.#estimate, budgetInput),
      renderErrorSlot(ERROR_SLOT),
      this.#progress,
      this.#error,
      this.#result,
    );
    // A language change replaces the panel, and the previous one stops polling.
    this.#state.panel = this;
    host.setListener("repair", (status) => this.#setStatus(status));
    this.#setStatus(this.#state.status);
    this.#updateVisibility();
  }

  get #isRunning() {
    return this.#state.status?.state === "running";
  }

  #callAction(name, args = {}) {
    return this.#host.callAction(name, args, ERROR_SLOT);
  }

  #togglePanel() {
    this.#state.isOpen = !this.#state.isOpen;
    this.#updateVisibility();
  }

  async #updateVisibility() {
    this.element.hidden = !this.#state.isOpen;
    this.toggleButton.setAttribute("aria-expanded", String(this.#state.isOpen));
    if (!this.#state.isOpen || this.#hasEstimate) return;
    setChildren(this.#estimate, t("Estimating the cost…"));
    // The repair can't start before its cost is displayed. Opening the panel again repeats a failed estimate.
    const estimate = await this.#callAction("estimate_repair").catch(() => null);
    setChildren(this.#estimate, estimate && formatEstimate(estimate));
    if (!estimate) return;
    this.#hasEstimate = true;
    // After a page reload, the kernel may have a running or finished repair.
    this.#setStatus(this.#state.status ?? (await this.#callAction("get_repair_status")));
  }

  async #startRepair() {
    const previousStatus = this.#state.status;
    this.#setStatus({ state: "running", message: "" });
    const args = { max_cost: this.#state.maxCost.trim() || null };
    await this.#callAction("start_repair", args).catch(() => this.#setStatus(previousStatus));
  }

  // A restarted kernel sends no final event, so only a request detects that the repair has ended.
  async #pollStatus() {
    if (this.#state.panel !== this) return;
    const status = await this.#callAction("get_repair_status").catch(() => null);
    if (this.#isRunning) this.#setStatus(status);
  }

  #setStatus(status) {
    this.#state.status = status;
    this.#startButton.disabled = !this.#hasEstimate;
    this.#startButton.hidden = this.#isRunning;
    this.#stopButton.hidden = !this.#isRunning;
    const labels = {
      running: status?.message || t("Starting…"),
      stopped: t("Stopped. Starting again reuses the calls so far."),
    };
    setChildren(this.#progress, labels[status?.state]);
    setChildren(this.#error, status?.state === "failed" && status.message);
    setChildren(this.#result, status?.result && renderResult(status.result, this.#openEditor));
    clearTimeout(this.#pollTimer);
    if (this.#isRunning) this.#pollTimer = setTimeout(() => this.#pollStatus(), POLL_INTERVAL_MS);
  }
}
