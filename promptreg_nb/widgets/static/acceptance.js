// The form that accepts findings in bulk, as `promptreg accept` does. A veto is accepted only if its box is checked.

import { h, renderSegmentedControl, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { renderErrorSlot } from "./host.js";
import { t } from "./i18n.js";

function describeCounts({ regressions, drops, removals }) {
  const parts = [
    regressions > 0 && (regressions === 1 ? t`${1} regression` : t`${formatNumber(regressions)} regressions`),
    drops > 0 && (drops === 1 ? t`${1} drop` : t`${formatNumber(drops)} drops`),
    removals > 0 && (removals === 1 ? t`${1} removal` : t`${formatNumber(removals)} removals`),
  ].filter(Boolean);
  return parts.join(t(", ", "list"));
}

export class AcceptanceForm {
  #host;
  #form;
  #requestCount = 0;
  #scopes = h("");
  #vetoes = h(".pr-stack");
  #submitButton = h("button.pr-primary", { onclick: () => this.#submit(), disabled: true });
  #result = h(".pr-text", { role: "status" });

  constructor(host) {
    this.#host = host;
    host.state.acceptance ??= { isOpen: false, scope: "selection", vetoIds: [], note: "" };
    this.#form = host.state.acceptance;
    const noteInput = h("input.pr-grow", {
      "aria-label": t("Reason"),
      placeholder: t("Why the change is intended"),
      value: this.#form.note,
      oninput: (event) => {
        this.#form.note = event.target.value;
      },
    });
    this.toggleButton = h("button", { onclick: () => this.#toggleForm() }, t("Accept…"));
    const controls = h(".pr-row", this.#scopes, noteInput, this.#submitButton);
    this.element = h(".pr-card.pr-stack.pr-accept", controls, this.#vetoes, renderErrorSlot("accept"), this.#result);
  }

  // Update the form for the current filter. Checked vetoes are cleared, since they were checked for other cases.
  resetSelection() {
    this.#form.vetoIds = [];
    return this.#updateControls();
  }

  #toggleForm() {
    this.#form.isOpen = !this.#form.isOpen;
    this.resetSelection();
  }

  #getArguments() {
    const { tags, search } = this.#form.scope === "all" ? { tags: [], search: "" } : this.#host.state;
    return { tags, search, veto_ids: this.#form.vetoIds };
  }

  async #updateControls() {
    this.element.hidden = !this.#form.isOpen;
    this.toggleButton.setAttribute("aria-expanded", String(this.#form.isOpen));
    if (!this.#form.isOpen) return;
    // The button must never submit a selection other than the one that its label counts.
    this.#submitButton.disabled = true;
    const requestNumber = ++this.#requestCount;
    const preview = await this.#host.callAction("preview_acceptance", this.#getArguments(), "accept");
    if (requestNumber !== this.#requestCount) return;
    const scopes = [
      ["selection", t("Listed cases")],
      ["all", t("Whole run")],
    ];
    const selectScope = (scope) => {
      this.#form.scope = scope;
      this.resetSelection();
    };
    setChildren(this.#scopes, renderSegmentedControl(scopes, this.#form.scope, selectScope));
    const checkboxes = preview.vetoes.map((veto) => this.#renderVeto(veto));
    setChildren(this.#vetoes, checkboxes);
    const counts = describeCounts(preview);
    const label = counts ? t`Accept ${counts}` : t("Nothing to accept");
    setChildren(this.#submitButton, label).disabled = !counts;
  }

  #renderVeto({ id, name, count }) {
    const onchange = (event) => {
      const otherIds = this.#form.vetoIds.filter((vetoId) => vetoId !== id);
      this.#form.vetoIds = event.target.checked ? [...otherIds, id] : otherIds;
      this.#updateControls();
    };
    const cases = count === 1 ? t`${1} case` : t`${formatNumber(count)} cases`;
    return h(
      "label.pr-switch",
      h("input", { type: "checkbox", checked: this.#form.vetoIds.includes(id), onchange }),
      t`Also accept the veto ${name} (${cases})`,
    );
  }

  async #submit() {
    setChildren(this.#result);
    const args = { ...this.#getArguments(), note: this.#form.note };
    const message = await this.#host.callAction("accept_findings", args, "accept");
    setChildren(this.#result, message, "\n", t("Run the suite again for the new verdict."));
  }
}
