// The curation widget's candidates tab: one candidate, its edit form, and the choice of case file.

import { renderField, renderQuestion } from "./case.js";
import { h } from "./dom.js";
import { formatNumber, formatValue } from "./format.js";
import { renderBadge, t, translateTerm } from "./i18n.js";
import { renderToolResult } from "./transcript.js";

const FIELD_LABELS = {
  input: () => t("Input"),
  turns: () => t("Turns"),
  simulated_user: () => t("Simulated user"),
  tool_results: () => t("Tool results"),
  category: () => t("Category"),
  expected_behavior: () => t("Expected"),
  must_include: () => t("Must include"),
  must_not_include: () => t("Must not include"),
  veto_rules: () => t("Veto rules"),
  checks: () => t("Checks"),
  context: () => t("Context"),
  vars: () => t("Variables"),
};
const MAX_TEXTAREA_ROWS = 10;
const STATUS_BADGES = {
  open: { getLabel: () => t("Open", "status"), badgeStatus: "tie" },
  accepted: { getLabel: () => t("Accepted"), badgeStatus: "pass" },
  rejected: { getLabel: () => t("Rejected"), badgeStatus: "fail" },
};
const REASON_LABELS = new Map([
  ["thin category", () => t("thin category")],
  ["edge case", () => t("edge case")],
  ["refusal", () => t("refusal")],
  ["conflicting instructions", () => t("conflicting instructions")],
]);
// The fields that `renderQuestion` omits.
const SUMMARY_FIELDS = ["category", "must_include", "must_not_include", "veto_rules", "checks"];

function renderHeading({ page: { candidate, position, total }, changes }, view) {
  const { getLabel, badgeStatus } = STATUS_BADGES[candidate.status];
  const renderStepButton = (offset, icon, label, isAtEnd) =>
    h(
      "button",
      { onclick: () => view.moveSelection(offset), disabled: isAtEnd || Boolean(changes), "aria-label": label },
      icon,
    );
  return h(
    ".pr-row",
    renderStepButton(-1, "←", t("Previous"), position === 0),
    h("span", `${formatNumber(position + 1)} / ${formatNumber(total)}`),
    renderStepButton(1, "→", t("Next"), position === total - 1),
    h("span.pr-badge", { "data-status": badgeStatus }, getLabel()),
    candidate.case.synthetic && h("span.pr-badge", t("Written by a model")),
    candidate.case.critical && renderBadge("critical"),
    candidate.case.split === "holdout" && renderBadge("holdout"),
    h(".pr-muted.pr-grow.pr-truncate", REASON_LABELS.get(candidate.reason)?.() ?? candidate.reason),
  );
}

function renderScriptedTurn({ user, checks }, index) {
  const renderCheck = ({ kind, argument }) => h(".pr-muted", `${kind}: ${formatValue(argument)}`);
  return renderField(t`Turn ${index + 1}`, user, checks.map(renderCheck));
}

function renderScriptedResult([name, argumentsText, result]) {
  return h("", h("pre", h("b", name), " ", argumentsText), renderToolResult(result));
}

function renderSummary({ case: item, fields, similar, tool_results: toolResults }) {
  return [
    renderQuestion(item, null, item.turns.length > 0 && h(".pr-context.pr-script", item.turns.map(renderScriptedTurn))),
    toolResults.length > 0 && renderField(FIELD_LABELS.tool_results(), toolResults.map(renderScriptedResult)),
    SUMMARY_FIELDS.filter((name) => fields[name]).map((name) => renderField(FIELD_LABELS[name](), fields[name])),
    similar &&
      h(".pr-warning.pr-text", t`Nearly the same as ${similar.case_id}: `, similar.input || translateTerm("holdout")),
  ];
}

// Only edited fields are added to `changes`, so the others are not reformatted.
function renderForm(candidate, changes) {
  function renderTextarea(name) {
    function oninput(event) {
      changes[name] = event.target.value;
    }
    const value = changes[name] ?? candidate.fields[name];
    return h(
      "label",
      h("span.pr-label", FIELD_LABELS[name]()),
      h("textarea", {
        name,
        rows: Math.min(Math.max(value.split("\n").length, 2), MAX_TEXTAREA_ROWS),
        dir: "auto",
        value,
        oninput,
      }),
    );
  }
  function onchange(event) {
    changes.critical = event.target.checked;
  }
  const checkbox = h("input", { type: "checkbox", checked: changes.critical ?? candidate.case.critical, onchange });
  return [
    h(
      ".pr-curate-form",
      Object.keys(FIELD_LABELS)
        .filter((name) => name in candidate.fields)
        .map(renderTextarea),
    ),
    h(
      ".pr-row",
      h("label", checkbox, " ", translateTerm("critical")),
      h(".pr-grow"),
      h("span.pr-muted", t("Lists take one item a line. A check is written like max_words: 80.")),
    ),
  ];
}

function renderDecisionButtons({ page, changes }, view) {
  const renderButton = (selector, onclick, label, key) => h(selector, { onclick }, label, key && [" ", h("kbd", key)]);
  if (changes) {
    return h(
      ".pr-row",
      renderButton("button.pr-primary", () => view.saveDecision("accepted"), t("Save and accept")),
      renderButton("button", () => view.saveDecision("open"), t("Save")),
      renderButton("button", () => view.setChanges(null), t("Cancel"), "Esc"),
    );
  }
  return h(
    ".pr-row",
    renderButton("button.pr-primary", () => view.saveDecision("accepted"), t("Accept"), "A"),
    renderButton("button", () => view.setChanges({}), t("Edit"), "E"),
    renderButton("button", () => view.saveDecision("rejected"), t("Reject"), "R"),
    page.candidate.status !== "open" && renderButton("button", () => view.saveDecision("open"), t("Undo")),
  );
}

function renderAddControls(state, view) {
  const { destinations, counts } = state.page;
  const acceptedCount = counts.accepted ?? 0;
  const isDisabled = () => !acceptedCount || Boolean(state.changes) || state.destinationIndex < 0;
  const button = h(
    "button",
    { onclick: () => view.addAccepted(), disabled: isDisabled() },
    t`Add ${acceptedCount} accepted to`,
  );
  const placeholder =
    state.destinationIndex < 0 && h("option", { value: "-1", selected: true, disabled: true }, t("Choose a sheet"));
  const renderOption = ({ label }, index) =>
    h("option", { value: String(index), selected: index === state.destinationIndex }, label);
  // JupyterLab would use the arrow keys to move between cells.
  const onkeydown = (event) => event.stopPropagation();
  function onchange(event) {
    state.destinationIndex = Number(event.target.value);
    button.disabled = isDisabled();
  }
  return h(
    ".pr-row",
    button,
    destinations.length > 1
      ? h("select", { onchange, onkeydown, "aria-label": t("Case file") }, placeholder, destinations.map(renderOption))
      : h("code", destinations[0]?.label),
    h(".pr-grow"),
    h(".pr-muted", t("Decisions are saved as you make them.")),
  );
}

// `view` is the `CurationView`, whose methods the buttons call.
export function renderCandidates(state, view) {
  const { candidate, added, destinations } = state.page;
  const label = destinations[state.destinationIndex]?.label;
  const status = added != null && h("", { role: "status" }, t`Added to ${label}: ${added}.`);
  if (!candidate) {
    const commands = "promptreg cases suggest SUITE · promptreg cases import FILE --suite SUITE";
    return [status, h(".pr-card.pr-muted", t("No candidates. Get some with: "), h("code", commands))];
  }
  const body = state.changes ? renderForm(candidate, state.changes) : renderSummary(candidate);
  const card = h(".pr-card.pr-stack", renderHeading(state, view), body, renderDecisionButtons(state, view));
  return [status, card, renderAddControls(state, view)];
}
