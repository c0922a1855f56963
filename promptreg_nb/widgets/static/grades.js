// A sample's grades: vetoes, checks, scores and response metadata.

import { escapeControlCharacters, h } from "./dom.js";
import { formatNumber } from "./format.js";
import { t, translateTerm } from "./i18n.js";

// `rules` come from rule_names.py. The tooltip has the id, which `gate.accept` requires.
export function renderRuleName(id, rules) {
  const rule = rules?.find((candidate) => candidate.id === id);
  return h("span", { title: escapeControlCharacters([id, rule?.text].filter(Boolean).join("\n")) }, rule?.name ?? id);
}

function renderFinding(status, icon, name, grader, ...details) {
  const source = grader && grader !== "code" && h("span.pr-muted", ` · ${translateTerm(grader)}`);
  return h(".pr-finding", { "data-status": status }, h("span.pr-icon", icon), h("", h("b", name), source, details));
}

function renderDetail(text) {
  return text && h(".pr-detail", text);
}

function renderVeto(veto, rules) {
  return renderFinding(
    "vetoed",
    "⊘",
    [`${t("Veto")}: `, renderRuleName(veto.id, rules)],
    veto.by,
    !veto.reason.includes(veto.evidence) && renderDetail(`“${veto.evidence}”`),
    renderDetail(veto.reason),
    !veto.evidence_found && h(".pr-warning", t("This quotation is not in the reply.")),
  );
}

function renderFindings(sample, rules) {
  const renderCleared = ({ id, by, reason }) =>
    renderFinding("passed", "✓", [`${t("No veto")}: `, renderRuleName(id, rules)], by, renderDetail(reason));
  const renderCheck = ({ id, met, by, evidence }) =>
    renderFinding(met ? "passed" : "failed", met ? "✓" : "✕", renderRuleName(id, rules), by, renderDetail(evidence));
  const passed = [...sample.checks.filter((check) => check.met).map(renderCheck), ...sample.cleared.map(renderCleared)];
  const summary = passed.length > 1 ? t`${passed.length} rules met` : t`${passed.length} rule met`;
  return h(
    ".pr-findings",
    sample.error && renderFinding("error", "!", translateTerm("error"), null, renderDetail(sample.error)),
    sample.vetoes.map((veto) => renderVeto(veto, rules)),
    sample.checks.filter((check) => !check.met).map(renderCheck),
    passed.length > 0 && h("details", h("summary", summary), passed),
  );
}

function renderScores(sample, scale) {
  const renderMeter = (score) =>
    h("span.pr-meter", h("span", { style: `width: ${(100 * (score - scale[0])) / (scale[1] - scale[0])}%` }));
  const renderRow = ([id, { score, reason }]) =>
    h(
      ".pr-score",
      h("b", id),
      scale && renderMeter(score),
      h("span.pr-score-value", formatNumber(score, 1)),
      renderDetail(reason),
    );
  return h(".pr-scores", Object.entries(sample.scores).map(renderRow));
}

function renderMetadata(sample) {
  const parts = [
    sample.model,
    sample.output_tokens != null && `${formatNumber(sample.output_tokens)} tokens`,
    sample.latency_s != null && `${formatNumber(sample.latency_s, 2)} s`,
    sample.cost > 0 && `$${sample.cost.toPrecision(2)}`,
    !["stop", "tool_calls", null].includes(sample.finish_reason) && `${t("ended by")} ${sample.finish_reason}`,
  ];
  return h(".pr-metadata", parts.filter(Boolean).join(" · "));
}

export function renderGrades(sample, rubric, rules) {
  return [renderFindings(sample, rules), renderScores(sample, rubric?.scale), renderMetadata(sample)];
}
