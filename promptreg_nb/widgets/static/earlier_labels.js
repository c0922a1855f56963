// The earlier labels on a pair of replies, beside the run's result. They reveal the sides.

import { h } from "./dom.js";
import { t, translateTerm } from "./i18n.js";

export function formatWinner(side) {
  if (side === "tie") return t("a tie");
  return t`${translateTerm(side).toLowerCase()} is better`;
}

export function renderAgreement(humanWinner, runWinner) {
  if (!humanWinner || !runWinner) return null;
  const isAgreement = humanWinner === runWinner;
  return h(
    "span.pr-badge",
    { "data-status": isAgreement ? "pass" : "fail" },
    isAgreement ? t("✓ Agree") : t("≠ Differ"),
  );
}

function formatRatings({ score, passed, vetoes, dimensions }, rules) {
  const formatAnswer = (value) => (value ? t("Yes") : t("No"));
  const getRuleName = (id) => rules?.find((rule) => rule.id === id)?.name ?? id;
  const formatVeto = ([id, isViolated]) => [t`Breaks “${getRuleName(id)}”`, formatAnswer(isViolated)];
  const answers = [
    score != null && [t("Overall"), score],
    passed != null && [t("Good enough to send"), formatAnswer(passed)],
    ...Object.entries(vetoes).map(formatVeto),
    ...Object.entries(dimensions),
  ];
  return answers.filter(Boolean).map(([question, answer]) => h("span", h("span.pr-muted", question), " ", answer));
}

function renderLabel({ annotator, winner, ratings, notes }, runWinner, rules) {
  const renderSide = ([side, values]) => h(".pr-row", h("b", translateTerm(side)), formatRatings(values, rules));
  return h(
    ".pr-earlier-label",
    h(".pr-row", h("b", annotator), winner && h("span", formatWinner(winner)), renderAgreement(winner, runWinner)),
    Object.entries(ratings).map(renderSide),
    notes.map((note) => h(".pr-text", { dir: "auto" }, h("span.pr-muted", t("Note")), " ", note)),
  );
}

export function renderEarlierLabels({ earlier_labels: labels, run_winner: runWinner, rules }) {
  if (!labels?.length) return null;
  return h(
    ".pr-card.pr-stack.pr-earlier-labels",
    h(
      ".pr-row",
      h("b.pr-grow", t("Earlier labels")),
      runWinner && h("span", t("The run: "), h("b", formatWinner(runWinner))),
    ),
    labels.map((label) => renderLabel(label, runWinner, rules)),
  );
}
