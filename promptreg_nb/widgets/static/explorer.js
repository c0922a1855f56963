// The entry point of the workbench: connects the verdict, charts, filter bar, case list and prompt editor.

import { AcceptanceForm } from "./acceptance.js";
import { CaseList } from "./case_list.js";
import { createChartTabs } from "./charts.js";
import { bindKeys, focusWithoutScroll, h, setChildren } from "./dom.js";
import { FilterBar } from "./filters.js";
import { defineWidget, renderErrorSlot } from "./host.js";
import { t } from "./i18n.js";
import { getDisplayedSides, getSideNames, renderMetricTiles, renderVerdict } from "./overview.js";
import { createPromptEditor } from "./prompt_editor.js";
import { RepairPanel } from "./repair.js";

class ExplorerView {
  #run;
  #host;
  #state;
  #caseList;
  #charts;
  #filterBar;
  #editor;
  #acceptance;
  #repair;
  #editToggle = h(".pr-row.pr-end");
  #body = h("");

  constructor(run, host) {
    this.#run = run;
    this.#host = host;
    this.#state = host.state;
    const source = {
      fetchRows: async (start) => (await this.#selectCases(start)).rows,
      fetchCase: (caseId) => host.callAction("get_case", { case_id: caseId }),
      onOpen: (caseId) => {
        host.state.lastOpenedId = caseId;
      },
      options: { rubric: run.rubric, names: getSideNames(run), sides: getDisplayedSides(run) },
      oldInputs: run.sides.old.edited_cases,
      emptyMessage: t("No case matches."),
    };
    this.#caseList = new CaseList(source, host.state.list);
    this.#charts = createChartTabs(run, host, (datum) => this.#toggleChartFilter(datum));
    this.#acceptance = run.acceptable ? new AcceptanceForm(host) : null;
    this.#repair = run.repairable ? new RepairPanel(host, (prompt) => this.#editPrompt(prompt)) : null;
    const focusList = () => focusWithoutScroll(this.#body.closest(".pr-view"));
    this.#filterBar = new FilterBar(run, host.state, (tags, search) => this.#applyFilter(tags, search), focusList);
  }

  async renderInto(root) {
    const selectNext = () => this.#activeList.moveSelection(1);
    const selectPrevious = () => this.#activeList.moveSelection(-1);
    bindKeys(root, {
      j: selectNext,
      ArrowDown: selectNext,
      k: selectPrevious,
      ArrowUp: selectPrevious,
      "/": () => this.#filterBar.focusSearch(),
    });
    const filters = h(".pr-row.pr-filters", this.#filterBar.elements, this.#editToggle);
    const header = [renderVerdict(this.#run, this.#host), renderMetricTiles(this.#run), this.#charts.element];
    const controls = [filters, this.#acceptance?.element, this.#repair?.element, renderErrorSlot("default")];
    setChildren(root, h(".pr-stack.pr-workbench", header, controls, this.#body));
    this.#setEditing(this.#state.isEditing);
    // The cases load much faster than Vega, so they go first.
    await this.#applyFilter(this.#state.tags);
    await this.#charts.showGroup(this.#state.group);
  }

  get #activeList() {
    return this.#state.isEditing ? this.#editor.trialPanel.results : this.#caseList;
  }

  #selectCases(start = 0, slotName = "default") {
    const { tags, search } = this.#state;
    return this.#host.callAction("select_cases", { tags, search, start }, slotName);
  }

  // A second click on the same mark clears its filter.
  #toggleChartFilter({ tags, rule }) {
    this.#state.ruleName = rule;
    this.#applyFilter(String(tags) === String(this.#state.tags) ? [] : tags);
  }

  async #applyFilter(tags, search = this.#state.search) {
    Object.assign(this.#state, { tags, search });
    this.#charts.updateMarks();
    this.#acceptance?.resetSelection();
    const { total, trial_case_count: trialCaseCount, counts, rows } = await this.#selectCases();
    Object.assign(this.#state, { trialCaseCount, holdoutCount: total - trialCaseCount });
    // The first request has no filter.
    this.#state.unfilteredCounts ??= counts;
    this.#filterBar.updateControls(counts);
    await this.#caseList.setRows(rows, total);
    this.#editor?.trialPanel.updateControls();
  }

  #editPrompt(prompt) {
    this.#setEditing(true);
    this.#editor.replaceText(prompt);
  }

  #setEditing(isEditing) {
    this.#state.isEditing = isEditing;
    if (isEditing) {
      this.#editor ??= createPromptEditor(this.#run, this.#host, (start, slot) => this.#selectCases(start, slot));
      this.#editor.trialPanel.updateControls();
    }
    const label = isEditing ? t("← Cases") : t("Try an edit");
    const button = h(
      isEditing ? "button" : "button.pr-primary",
      { onclick: () => this.#setEditing(!isEditing) },
      label,
    );
    setChildren(
      this.#editToggle,
      this.#acceptance?.toggleButton,
      this.#repair?.toggleButton,
      this.#run.editable && button,
    );
    setChildren(this.#body, (isEditing ? this.#editor : this.#caseList).element);
  }
}

export async function mountExplorer(root, host) {
  Object.assign(host.state, { tags: [], search: "", group: "results", list: {}, isEditing: false, ...host.state });
  await new ExplorerView(await host.callAction("get_overview"), host).renderInto(root);
}

export default defineWidget(mountExplorer);
