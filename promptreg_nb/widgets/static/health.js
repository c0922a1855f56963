// The curation widget's health tab: coverage by category, and findings by kind.

import { h } from "./dom.js";
import { formatNumber } from "./format.js";
import { t, translateCategory, translateTerm } from "./i18n.js";

const MAX_EXPANDED_FINDINGS = 5;
const COUNT_COLUMNS = ["dev", "holdout", "critical", "synthetic"];
const KINDS_REQUIRING_RUNS = ["always_failing", "flaky"];
const ADVICE = {
  always_failing: () => t("No reply has passed. Either the prompt has a gap, or the rule is wrong."),
  flaky: () => t("One prompt both passes and fails these. Loosen the rule, or make the prompt clearer."),
  holdout_like_dev: () => t("Tuning on the first case also tunes on the others. Move them to one split."),
  near_duplicates: () => t("They cost calls, and count one behaviour several times."),
  nothing_to_check: () => t("Only the suite's own checks apply, so a wrong answer may pass."),
};

function renderOmittedCount(count) {
  return count > 0 && h(".pr-muted", t`and ${formatNumber(count)} more`);
}

function renderCoverageTable(coverage) {
  const maxDevCount = Math.max(1, ...coverage.map((row) => row.dev));
  const renderRow = (row) =>
    h(
      "tr",
      h("td", translateCategory(row.category), row.thin && h("span.pr-warning", ` · ${t("thin")}`)),
      h(
        "td.pr-curate-bars",
        h(row.thin ? ".pr-curate-bar.pr-warning" : ".pr-curate-bar", {
          style: `width: ${(100 * row.dev) / maxDevCount}%`,
        }),
      ),
      COUNT_COLUMNS.map((column) => h("td", formatNumber(row[column]))),
    );
  const headerCells = [t("Category"), "", ...COUNT_COLUMNS.map(translateTerm)].map((text) => h("th", text));
  return h("table.pr-curate-coverage", h("tr", headerCells), coverage.map(renderRow));
}

function renderFindingRow({ case_ids: caseIds, source_location: location, inputs, rule, failed, replies }) {
  const inputElements = inputs.map((text) => h(".pr-text", { dir: "auto" }, text));
  return h(
    "tr",
    h("td", caseIds.join(", "), h(".pr-label", location)),
    h("td", inputElements),
    rule && h("td", t`${failed} of ${replies} replies fail`, h(".pr-label", rule)),
  );
}

function renderSection({ kind, heading, count, findings }) {
  const badge = h("span.pr-badge", { "data-status": "inconclusive" }, formatNumber(count));
  return h(
    "details.pr-card",
    { open: count <= MAX_EXPANDED_FINDINGS },
    h("summary", h("b", heading), " ", badge),
    h(".pr-muted", ADVICE[kind]()),
    h("table.pr-curate-findings", findings.map(renderFindingRow)),
    renderOmittedCount(count - findings.length),
  );
}

export function renderHealth({ coverage, category_count: categoryCount, run_count: runCount, sections }) {
  function renderEmptySection({ kind, heading }) {
    const isUnknown = !runCount && KINDS_REQUIRING_RUNS.includes(kind);
    return h("span", heading, isUnknown ? t(": not known before a run") : t(": none"));
  }
  return [
    h(".pr-card", renderCoverageTable(coverage), renderOmittedCount(categoryCount - coverage.length)),
    sections.filter(({ count }) => count).map(renderSection),
    h(
      ".pr-curate-footer.pr-muted",
      sections.filter(({ count }) => !count).map(renderEmptySection),
      h("span", t`Past runs read: ${runCount}`),
    ),
  ];
}
