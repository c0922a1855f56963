// The trial panel: runs the edited prompt on the selected cases, and displays the estimate, status and results.

import { CaseList } from "./case_list.js";
import { focusWithoutScroll, h, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { renderErrorSlot } from "./host.js";
import { renderBadge, t } from "./i18n.js";

const ESTIMATE_DEBOUNCE_MS = 300;
const POLL_INTERVAL_MS = 2000;
const ERROR_SLOT = "run";

function renderStatus({ state, message, done, total, counts }, outcomes) {
  const labels = {
    running: message,
    stopped: t("Stopped"),
    done: t("Finished"),
    failed: t("Failed", "run"),
  };
  return [
    state === "running" && h("progress", { max: total, value: done }),
    h("span", `${formatNumber(done)} / ${formatNumber(total)}`),
    outcomes
      .filter((outcome) => counts[outcome])
      .map((outcome) => h("span.pr-row", renderBadge(outcome), formatNumber(counts[outcome]))),
    h("span.pr-muted.pr-grow.pr-truncate", labels[state]),
  ];
}

export function formatEstimate({ calls, costs }) {
  if (!calls) return t("no calls: every response is cached");
  const cost = costs ? costs.join("–") : t("price unknown");
  return calls > 1 ? t`about ${formatNumber(calls)} calls, ${cost}` : t`about ${calls} call, ${cost}`;
}

// Return { element, setRequest(label, request) }: a run button that is disabled until its cost is displayed.
// `request` is { prompt, case_id, ... }, or null if there is nothing to run; any change to it repeats the estimate.
function createRunButton(selector, fetchEstimate, onclick) {
  const button = h(selector, { disabled: true, onclick });
  const cost = h("span.pr-label.pr-estimate");
  let currentKey;
  let timer;
  function setRequest(label, request) {
    if (button.textContent !== label) setChildren(button, label);
    const key = JSON.stringify(request);
    if (key === currentKey) return;
    currentKey = key;
    clearTimeout(timer);
    button.disabled = true;
    setChildren(cost, request && t("Estimating the cost…"));
    if (!request) return;
    timer = setTimeout(async () => {
      // If the estimate fails, its error is displayed and the button is enabled for a retry.
      const text = await fetchEstimate(request).then(formatEstimate, () => t("cost unknown"));
      if (key !== currentKey) return;
      setChildren(cost, text);
      button.disabled = false;
    }, ESTIMATE_DEBOUNCE_MS);
  }
  return { element: h("span.pr-row.pr-run", button, cost), setRequest };
}

export class TrialPanel {
  #run;
  #host;
  #edit;
  #selectCases;
  #listedCount = 0;
  #pollTimer;
  #runSelection = createRunButton(
    "button.pr-primary",
    (request) => this.#fetchEstimate(request),
    () => this.#startTrial(null),
  );
  #runCase = createRunButton(
    "button.pr-truncate",
    (request) => this.#fetchEstimate(request),
    () => this.#startTrial(this.#host.state.lastOpenedId),
  );
  #stopButton = h("button", { onclick: () => this.#callAction("stop_trial") }, t("■ Stop"));
  #holdoutNotice = h("span.pr-label");
  #status = h(".pr-row", { role: "status" });
  #error = h(".pr-trial-error", { role: "alert" });
  #staleNotice = h(".pr-warning.pr-stale-notice", t("Stale: these results are for an earlier text. Run it again."));

  // `names` are the column titles. `selectCases(start, slotName)` sends this view's filter to Python.
  constructor(run, host, names, selectCases) {
    const { edit } = host.state;
    this.#run = run;
    this.#host = host;
    this.#edit = edit;
    this.#selectCases = selectCases;
    const source = {
      fetchRows: (start) => this.#callAction("get_trial_rows", { start }),
      fetchCase: (caseId) => this.#callAction("get_trial_case", { case_id: caseId }),
      onOpen: (caseId) => {
        host.state.lastOpenedId = caseId;
        this.updateControls();
      },
      options: { rubric: run.rubric, names, sides: ["old", "new"] },
    };
    this.results = new CaseList(source, edit.list);
    const controls = h(
      ".pr-row",
      this.#runSelection.element,
      this.#runCase.element,
      this.#stopButton,
      this.#holdoutNotice,
      this.#status,
    );
    this.element = h(
      ".pr-stack",
      controls,
      renderErrorSlot(ERROR_SLOT),
      this.#error,
      this.#staleNotice,
      this.results.element,
    );
    // A language change replaces the panel, and the previous one stops polling.
    edit.panel = this;
    host.setListener("trial", (status) => this.#setStatus(status));
    this.#setStatus(edit.status);
    // After a page reload, the kernel may have a running or finished trial.
    if (!edit.status) this.#callAction("get_trial_status").then((status) => edit.status || this.#setStatus(status));
  }

  // Call when the prompt or the selection changes.
  updateControls() {
    const { trialCaseCount, holdoutCount, lastOpenedId, tags, search } = this.#host.state;
    const { prompt, status } = this.#edit;
    const isRunning = this.#isRunning;
    const canRunCase = !isRunning && trialCaseCount > 1 && lastOpenedId != null;
    this.#runSelection.element.hidden = isRunning;
    this.#runCase.element.hidden = !canRunCase;
    this.#stopButton.hidden = !isRunning;
    const [selected, excluded] = [formatNumber(trialCaseCount), formatNumber(holdoutCount)];
    this.#runSelection.setRequest(
      t`Run on ${selected} selected`,
      !isRunning && trialCaseCount > 0 ? { prompt, tags, search } : null,
    );
    this.#runCase.setRequest(t`Only on ${lastOpenedId}`, canRunCase ? { prompt, case_id: lastOpenedId } : null);
    setChildren(this.#holdoutNotice, holdoutCount > 0 && t`Holdout cases are left out: ${excluded}`);
    const isStale = Boolean(status?.done) && status.prompt.trimEnd() !== prompt.trimEnd();
    this.#staleNotice.hidden = !isStale;
    for (const element of [this.#status, this.results.element]) element.classList.toggle("pr-stale", isStale);
  }

  get #isRunning() {
    return this.#edit.status?.state === "running";
  }

  #callAction(name, args = {}) {
    return this.#host.callAction(name, args, ERROR_SLOT);
  }

  // Another view of this widget may have changed the selection in Python, so the filter is sent first.
  async #callOnSelection(name, { prompt, case_id }) {
    await this.#selectCases(0, ERROR_SLOT);
    return this.#callAction(name, { prompt, case_id });
  }

  async #fetchEstimate(request) {
    try {
      return await this.#callOnSelection("estimate_trial", request);
    } catch (error) {
      // The failed trial already displays the same message.
      if (error.message === this.#edit.status?.message) this.#host.showError(null);
      throw error;
    }
  }

  async #startTrial(caseId) {
    const { prompt, status: previousStatus } = this.#edit;
    focusWithoutScroll(this.element.closest("[tabindex]"));
    const total = caseId ? 1 : this.#host.state.trialCaseCount;
    await this.#setStatus({ state: "running", prompt, done: 0, total, counts: {} });
    await this.#callOnSelection("start_trial", { prompt, case_id: caseId }).catch(() =>
      this.#setStatus(previousStatus),
    );
  }

  // A restarted kernel sends no final event, so only a request detects that the trial has ended.
  async #pollStatus() {
    if (this.#edit.panel !== this) return;
    const status = await this.#callAction("get_trial_status").catch(() => ({
      ...this.#edit.status,
      state: "failed",
      message: "",
    }));
    if (this.#isRunning) await this.#setStatus(status ?? this.#edit.status);
  }

  async #setStatus(status) {
    this.#edit.status = status;
    setChildren(this.#status, status && renderStatus(status, this.#run.outcomes));
    setChildren(this.#error, status?.state === "failed" && status.message);
    this.updateControls();
    clearTimeout(this.#pollTimer);
    if (this.#isRunning) this.#pollTimer = setTimeout(() => this.#pollStatus(), POLL_INTERVAL_MS);
    const doneCount = status?.done ?? 0;
    this.results.element.hidden = !doneCount;
    if (doneCount === this.#listedCount) return;
    this.#listedCount = doneCount;
    if (doneCount) this.results.setRows(await this.#callAction("get_trial_rows", { start: 0 }), this.#listedCount);
  }
}
