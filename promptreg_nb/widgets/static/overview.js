// The run-level views of the workbench: verdict, metrics, prompts and history table.

import { renderSideTitle } from "./case.js";
import { highlightDiff } from "./diff.js";
import { h } from "./dom.js";
import { formatNumber, formatSigned } from "./format.js";
import { getLanguage, getTermIcon, renderBadge, t } from "./i18n.js";

const MAX_EXPANDED_REASONS = 5;

export function getDisplayedSides(run) {
  return run.new_alone ? ["new"] : ["old", "new"];
}

export function getSideNames({ sides }) {
  const models = [sides.old.generator?.model, sides.new.generator?.model];
  const hasModelChanged = models.every(Boolean) && models[0] !== models[1];
  const getName = (side) => (side.label ?? side.source) + (hasModelChanged ? ` · ${side.generator.model}` : "");
  return { old: getName(sides.old), new: getName(sides.new) };
}

function formatLocalTime(timestamp) {
  const locale = getLanguage() === "zh" ? "zh-CN" : "en-GB";
  return new Date(timestamp).toLocaleString(locale, { dateStyle: "medium", timeStyle: "short" });
}

function renderTile(label, value, note, status) {
  return h(
    ".pr-tile",
    h(".pr-label", label),
    h(".pr-value", value),
    h(".pr-tile-note", { "data-status": status }, note),
  );
}

function renderValuePair(pair, isNewAlone, unit = "") {
  const formatMetric = (value) => formatNumber(value, 1) + (value == null ? "" : unit);
  return [!isNewAlone && h("span.pr-muted", formatMetric(pair.old), " → "), formatMetric(pair.new)];
}

function renderChangeTile(label, pair, difference, isNewAlone, unit) {
  const value = renderValuePair(pair, isNewAlone, unit);
  if (isNewAlone || !difference) return renderTile(label, value);
  const { change, low, high } = difference;
  const [from, to] = [formatSigned(low, 1), formatSigned(high, 1)];
  const interval = t`95% CI ${from} to ${to}`;
  // Only a statistically significant change is coloured.
  const status = high < 0 ? "loss" : low > 0 ? "win" : null;
  const note = [h("b", status && `${getTermIcon(status)} `, formatSigned(change, 1)), " · ", interval];
  return renderTile(label, value, note, status);
}

function renderCasesTile(summary, isNewAlone) {
  const [losses, wins, errors] = [summary.loss, summary.win, summary.error].map((count) => formatNumber(count));
  const counts = [!isNewAlone && t`${losses} lost, ${wins} won`, summary.error > 0 && t`${errors} with an error`];
  return renderTile(t("Cases"), formatNumber(summary.cases), counts.filter(Boolean).join(t(", ")));
}

function renderCriticalTile({ passed, total }) {
  const failures = formatNumber(total - passed);
  const note = total > passed && h("b", t`✕ ${failures} not passed`);
  return renderTile(t("Critical cases passed"), `${formatNumber(passed)} / ${formatNumber(total)}`, note, "loss");
}

export function renderMetricTiles({ summary, accuracy, new_alone: isNewAlone }) {
  const { vetoes, critical, mean_score: score } = summary;
  const scoredCount = formatNumber(score.cases);
  const scoreLabel = score.cases > 1 ? t`Mean score, ${scoredCount} cases` : t`Mean score, ${scoredCount} case`;
  const vetoDelta = vetoes.new - vetoes.old;
  return h(
    ".pr-tiles",
    renderCasesTile(summary, isNewAlone),
    renderChangeTile(t("Pass rate"), summary.pass_rate, summary.pass_rate_change, isNewAlone, "%"),
    accuracy && renderChangeTile(t("Accuracy"), accuracy.rate, accuracy.change, isNewAlone, "%"),
    score.cases > 0 && renderChangeTile(scoreLabel, score, summary.score_change, isNewAlone),
    renderTile(
      t("Vetoed replies"),
      renderValuePair(vetoes, isNewAlone),
      vetoDelta !== 0 && h("b", formatSigned(vetoDelta)),
      vetoDelta > 0 ? "loss" : null,
    ),
    critical.total > 0 && renderCriticalTile(critical),
  );
}

function renderList(lines) {
  const items = lines.map((line) => h("li", line));
  return h("ul", items);
}

function renderCollapsedList(title, lines) {
  return lines.length > 0 && h("details", h("summary", title), renderList(lines));
}

export function renderVerdict(run, host) {
  const names = getSideNames(run);
  const collapsedLines = [...run.reasons.slice(MAX_EXPANDED_REASONS), ...run.notes];
  return h(
    ".pr-verdict",
    { "data-status": run.gate.verdict },
    h(
      ".pr-row",
      renderBadge(run.gate.verdict),
      h("b.pr-suite", run.suite),
      h("span.pr-muted.pr-grow.pr-truncate", run.new_alone ? names.new : `${names.old} → ${names.new}`),
      h("span.pr-label", formatLocalTime(run.created)),
      host.renderLanguageSwitch(),
    ),
    renderList(run.reasons.slice(0, MAX_EXPANDED_REASONS)),
    run.warnings.length > 0 && h(".pr-warning", renderList(run.warnings)),
    renderCollapsedList(t`${collapsedLines.length} more`, collapsedLines),
    renderCollapsedList(t("The change, corrected by people's labels"), run.corrected),
  );
}

export function renderPrompts(run) {
  const [oldNodes, newNodes] = highlightDiff(run.sides.old.prompt ?? "", run.sides.new.prompt ?? "");
  function renderColumn(side) {
    const { prompt, note, generator, source } = run.sides[side];
    const params = Object.entries(generator?.params ?? {}).map(([name, value]) => `${name} ${JSON.stringify(value)}`);
    const body =
      prompt == null ? h(".pr-muted", t("No prompt.")) : h(".pr-text.pr-prompt", side === "old" ? oldNodes : newNodes);
    return h(
      "section.pr-side",
      h(
        "header",
        h("b.pr-truncate", renderSideTitle(side, source)),
        h("code.pr-muted", run.versions[side].prompt_version),
      ),
      h(".pr-body", body),
      h(
        ".pr-grades",
        note && h(".pr-text", note),
        h(".pr-metadata", [generator?.model, ...params].filter(Boolean).join(" · ")),
      ),
    );
  }
  return h(".pr-sides", getDisplayedSides(run).map(renderColumn));
}

function renderHistoryRow(run, index) {
  const cells = [
    index + 1,
    [run.name, h("code.pr-muted", ` ${run.version}`)],
    run.note,
    formatNumber(run.pass_rate, 1) + (run.pass_rate == null ? "" : "%"),
    formatNumber(run.mean_score, 1),
    run.verdict && renderBadge(run.verdict),
    formatLocalTime(run.created),
  ].map((cell) => h("td", cell));
  return h("tr", cells);
}

export function renderHistoryTable(runs) {
  const headerCells = ["", t("Version"), t("Note"), t("Pass rate"), t("Mean score"), t("Verdict"), t("Run at")].map(
    (cell) => h("th.pr-label", cell),
  );
  return h(".pr-runs", h("table", h("tr", headerCells), runs.map(renderHistoryRow).reverse()));
}
