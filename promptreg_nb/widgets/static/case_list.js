// A case list with a detail pane. Rows are loaded a page at a time, on scroll.

import { renderCase } from "./case.js";
import { h, setChildren } from "./dom.js";
import { formatNumber, formatSigned } from "./format.js";
import { renderRuleName } from "./grades.js";
import { getTermIcon, renderBadge, t, translateCategory, translateTerm } from "./i18n.js";

function renderRow(row, onclick) {
  const change = row.change != null && Math.round(row.change) !== 0 && h("span.pr-change", formatSigned(row.change));
  return h(
    ".pr-item",
    { role: "option", "data-status": row.outcome, onclick },
    h("span.pr-icon", { title: translateTerm(row.outcome) }, getTermIcon(row.outcome)),
    h(
      ".pr-row",
      h("b.pr-truncate", row.case_id),
      row.critical && h("span", { title: translateTerm("critical") }, "★"),
      h("span.pr-grow"),
      row.vetoed ? h("span.pr-change", { "data-status": "vetoed" }, `⊘ ${translateTerm("vetoed")}`) : change,
    ),
    h(".pr-muted.pr-truncate", { dir: "auto" }, row.input),
  );
}

// `kind` is "regression" or "fix".
function renderChange(kind, change, rules) {
  const details = [kind === "regression" && translateTerm(change.status), change.detail].filter(Boolean);
  return h(
    "",
    { "data-status": kind === "fix" ? "win" : "loss" },
    h("b.pr-icon", `${translateTerm(kind)}: `),
    h("b", renderRuleName(change.rule, rules)),
    h(
      "span.pr-muted",
      details.map((text) => ` · ${text}`),
    ),
    change.accepted != null && ` · ${t("accepted")} ${change.accepted}`,
  );
}

function renderCaseDetail({ item, why, changes = {}, rules }, options, controls) {
  const flags = [item.critical && "critical", item.split === "holdout" && "holdout", item.unstable && "unstable"];
  const lines = Object.entries(changes).flatMap(([kind, list]) =>
    list.map((change) => renderChange(kind, change, rules)),
  );
  return h(
    ".pr-stack",
    { "data-case": item.case_id },
    h(
      ".pr-row",
      renderBadge(item.outcome),
      h("b.pr-id", item.case_id),
      h("span.pr-muted", translateCategory(item.category)),
      flags.filter(Boolean).map(renderBadge),
      h("span.pr-grow"),
      controls,
    ),
    h(".pr-reason", lines.length && item.outcome !== "error" ? lines : [why && h(".pr-muted", why), lines]),
    renderCase(item, { ...options, rules }),
  );
}

export class CaseList {
  #source;
  #state;
  #rows = [];
  #total = 0;
  #index = 0;
  #pendingLoad = null;
  // Incremented on each selection, so that a response to an earlier one is discarded.
  #selectionId = 0;
  #list = h(".pr-list", {
    role: "listbox",
    tabindex: 0,
    "aria-label": t("Cases"),
    onscroll: () => this.#handleScroll(),
  });
  #detail = h(".pr-case-detail");
  element = h(".pr-browser", h(".pr-sidebar", this.#list), this.#detail);

  // `source` is { fetchRows(start), fetchCase(caseId), onOpen(caseId), options, oldInputs, emptyMessage }.
  // `state` stores `openCaseId` and `showDiff`.
  constructor(source, state) {
    this.#source = source;
    this.#state = state;
    state.showDiff ??= true;
  }

  // Replace the list with `firstRows`, the first page of `total` rows, and open a case.
  async setRows(firstRows, total) {
    this.#rows = [];
    this.#total = total;
    this.#selectionId += 1;
    this.#pendingLoad = null;
    setChildren(this.#list);
    this.#appendRows(firstRows);
    if (total) {
      const openIndex = this.#rows.findIndex((row) => row.case_id === this.#state.openCaseId);
      await this.#openCase(Math.max(0, openIndex));
    } else {
      this.#state.openCaseId = null;
      setChildren(this.#detail, h(".pr-empty", this.#source.emptyMessage));
    }
  }

  moveSelection(offset) {
    return this.#openCase(this.#index + offset);
  }

  #appendRows(rows) {
    const start = this.#rows.length;
    this.#list.append(...rows.map((row, offset) => renderRow(row, () => this.#openCase(start + offset))));
    this.#rows.push(...rows);
  }

  #loadNextPage() {
    // `setRows` replaces the array, which invalidates a request in flight.
    const rows = this.#rows;
    this.#pendingLoad ??= this.#source
      .fetchRows(rows.length)
      .then((nextRows) => rows === this.#rows && this.#appendRows(nextRows))
      .finally(() => {
        if (rows === this.#rows) this.#pendingLoad = null;
      });
    return this.#pendingLoad;
  }

  #handleScroll() {
    const { scrollHeight, scrollTop, clientHeight } = this.#list;
    if (this.#rows.length < this.#total && scrollHeight - scrollTop < 2 * clientHeight) this.#loadNextPage();
  }

  async #openCase(index) {
    if (index < 0 || index >= this.#total) return;
    this.#index = index;
    const selectionId = ++this.#selectionId;
    // Key repeat can move the index more than one page past the loaded rows.
    while (index >= this.#rows.length) {
      const loadedCount = this.#rows.length;
      await this.#loadNextPage();
      if (selectionId !== this.#selectionId || this.#rows.length === loadedCount) return;
    }
    const caseId = this.#rows[index].case_id;
    const { onOpen, fetchCase, options, oldInputs } = this.#source;
    this.#state.openCaseId = caseId;
    onOpen(caseId);
    this.#selectRow(this.#list.children[index]);
    const detail = await fetchCase(caseId);
    if (selectionId !== this.#selectionId) return;
    const oldInput = Object.hasOwn(oldInputs ?? {}, caseId) ? oldInputs[caseId] : null;
    const caseOptions = { ...options, oldInput, showDiff: this.#state.showDiff };
    setChildren(this.#detail, renderCaseDetail(detail, caseOptions, this.#renderControls()));
  }

  #selectRow(row) {
    const list = this.#list;
    list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    row.setAttribute("aria-selected", "true");
    // scrollIntoView would scroll the notebook too.
    list.scrollTop = Math.min(
      row.offsetTop,
      Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight),
    );
  }

  #renderControls() {
    const renderStepButton = (offset, icon, title) =>
      h("button", { title, onclick: () => this.moveSelection(offset) }, icon);
    const onchange = (event) => {
      this.#state.showDiff = event.target.checked;
      this.#openCase(this.#index);
    };
    const checkbox = h("input", { type: "checkbox", checked: this.#state.showDiff, onchange });
    return [
      this.#source.options.sides.length > 1 && h("label.pr-label.pr-switch", checkbox, t("Mark differences")),
      h("span.pr-label", `${formatNumber(this.#index + 1)} / ${formatNumber(this.#total)}`),
      h(
        ".pr-segmented",
        renderStepButton(-1, "↑", t("Previous (↑ or k)")),
        renderStepButton(1, "↓", t("Next (↓ or j)")),
      ),
    ];
  }
}
