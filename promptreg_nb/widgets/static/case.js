// One case with its replies side by side. Cases and samples have the schema of report.json.

import { computeDiffLayers, highlightDiff, highlightRanges } from "./diff.js";
import { h, setChildren } from "./dom.js";
import { formatNumber, formatValue } from "./format.js";
import { renderGrades } from "./grades.js";
import { getTermIcon, renderBadge, t, translateTerm } from "./i18n.js";
import { renderTranscript } from "./transcript.js";

const STATES_BY_SEVERITY = ["error", "vetoed", "failed", "passed"];
const EMPTY_SAMPLE = {
  state: "error",
  reply: null,
  finish_reason: null,
  tool_calls: [],
  vetoes: [],
  cleared: [],
  checks: [],
  scores: {},
};

export function renderField(label, ...content) {
  return h(".pr-field", h(".pr-label", label), h(".pr-text", { dir: "auto" }, content));
}

function renderContext(context) {
  if (!Array.isArray(context)) return renderField(t("Context"), context);
  return context.map(({ role, content, tool_calls: toolCalls }) =>
    renderField(translateTerm(role), content && formatValue(content), toolCalls && h("pre", formatValue(toolCalls))),
  );
}

function renderInput(input, oldInput) {
  if (oldInput == null) return renderField(t("Input"), input);
  const [oldNodes, newNodes] = highlightDiff(oldInput, input);
  return [renderField(t("Old input"), oldNodes), renderField(t("New input"), newNodes)];
}

function renderSimulatedUser({ goal, persona, max_turns: maxTurns }) {
  const limit = t` (at most ${maxTurns} turns)`;
  return [
    renderField(t("Simulated user"), goal, h("span.pr-muted", limit)),
    persona && renderField(t("Persona"), persona),
  ];
}

// Return whether the transcript of `item`, a case or a review entry, or its script displays its input.
function isInputRepeated(item) {
  const samples = item.replies ?? [...(item.old ?? []), ...(item.new ?? [])];
  const firstMessages = samples.map((sample) => sample.turns?.[0]?.[0]?.text);
  return ["", item.simulated_user?.goal, ...firstMessages].includes(item.input);
}

// Render the context, input, expected behaviour and variables. `oldInput` is set for an edited case of a bare file.
// `script` is displayed in place of the input.
export function renderQuestion(item, oldInput, script) {
  return h(
    ".pr-question",
    item.context && h(".pr-context", renderContext(item.context)),
    script || ((oldInput != null || !isInputRepeated(item)) && h(".pr-input", renderInput(item.input, oldInput))),
    item.simulated_user && renderSimulatedUser(item.simulated_user),
    item.expected_behavior && renderField(t("Expected"), item.expected_behavior),
    Object.entries(item.vars ?? {}).map(([name, value]) => renderField(name, value)),
  );
}

// Return the highlight layers of the leads and vetoes. `getRanges` selects one text's ranges from those of evidence.py.
function getEvidenceLayers(sample, showGrades, getRanges) {
  const toLayer = (tag) => (finding) => ({ tag, title: finding.id, ranges: getRanges(finding.ranges) });
  return showGrades ? [...sample.leads.map(toLayer("span.pr-lead")), ...sample.vetoes.map(toLayer("mark"))] : [];
}

// Return, for each column, the highlight layers where `getText(sample)` differs from the other column's.
function getDiffLayers(columns, showDiff, getText) {
  return computeDiffLayers(columns, showDiff ? columns.map((column) => getText(column.sample)) : []);
}

function renderReplyText(sample, diffLayers, showGrades) {
  if (sample.reply == null) return h(".pr-muted", t("No reply."));
  if (!sample.reply && !sample.tool_calls.length) return h(".pr-muted", t("The reply is empty."));
  const evidenceLayers = getEvidenceLayers(sample, showGrades, (ranges) => ranges.reply);
  return h(".pr-text.pr-reply", { dir: "auto" }, highlightRanges(sample.reply, [...diffLayers, ...evidenceLayers]));
}

function renderToolCall(sample, callIndex, diffLayers, showGrades) {
  const call = sample.tool_calls[callIndex];
  const [nameLayers, argumentLayers] = [0, 1].map((part) =>
    getEvidenceLayers(sample, showGrades, (ranges) => ranges.tool_calls[callIndex][part]),
  );
  return h(
    "pre.pr-tool",
    h("b", `${t("Tool call")}: `, highlightRanges(call.name, nameLayers)),
    "\n",
    highlightRanges(call.arguments, [...diffLayers, ...argumentLayers]),
  );
}

// Return the passages that were retrieved for `sample`. Those that the other column lacks are marked.
function renderRetrievedContext(sample, columns, showDiff) {
  if (!sample.context) return null;
  if (!sample.context.length) return h(".pr-muted", t("Nothing was retrieved."));
  const otherContexts = showDiff ? columns.map((column) => column.sample.context).filter(Boolean) : [];
  function renderPassage(passage) {
    const isUnique = otherContexts.some((context) => !context.includes(passage));
    const attributes = isUnique ? { title: t("Only this side retrieved it"), "data-unique": "" } : {};
    return h("li.pr-text", { dir: "auto", ...attributes }, passage);
  }
  return h(
    "details.pr-retrieved",
    { open: "" },
    h("summary", `${t("Retrieved context")} (${sample.context.length})`),
    h("ol", sample.context.map(renderPassage)),
  );
}

// Each of `columns` is { title, sample, side, controls, footer }; the last three are optional.
// Without `side` the diff has a neutral colour, and with `showGrades: false` only the replies are rendered.
// Samples that have `turns` are rendered as a transcript, in which `divergence` is marked.
export function renderReplies(columns, options = {}) {
  const { showGrades = true, showDiff = true, rubric = null, rules = null, divergence = null } = options;
  const isConversation = columns.some(({ sample }) => sample.turns);
  const replyLayers = getDiffLayers(columns, showDiff && !isConversation, (sample) => sample.reply);
  function renderReply(sample, index) {
    const toolCalls = sample.tool_calls.map((_, callIndex) => {
      const layers = getDiffLayers(columns, showDiff, (compared) => compared.tool_calls[callIndex]?.arguments);
      return renderToolCall(sample, callIndex, layers[index], showGrades);
    });
    return [renderReplyText(sample, replyLayers[index], showGrades), toolCalls];
  }
  function renderColumn({ title, sample, side, controls, footer }, index) {
    const retrieved = renderRetrievedContext(sample, columns, showDiff);
    const total = sample.total != null && h("span.pr-total", { title: t("Score") }, formatNumber(sample.total, 1));
    return h(
      "section.pr-side",
      { "data-side": side },
      h("header", h("b.pr-truncate", title), showGrades && [sample.state && renderBadge(sample.state), total]),
      h(".pr-body", controls, !isConversation && renderReply(sample, index), retrieved),
      h(".pr-grades", showGrades && renderGrades(sample, rubric, rules), footer),
    );
  }
  const sides = h(".pr-sides", columns.map(renderColumn));
  if (!isConversation) return sides;
  const transcript = renderTranscript(columns, { showGrades, showDiff, rules, divergence });
  // Grades say what to look for, so they precede a long transcript. A form is filled in after reading it.
  return h(".pr-conversation", columns.some(({ footer }) => footer) ? [transcript, sides] : [sides, transcript]);
}

export function renderSideTitle(side, name) {
  return [translateTerm(side), name && h("span.pr-muted", ` ${name}`)];
}

function renderSamplePicker(samples, confirmationSamples, selectedSample, onSelect) {
  if (samples.length + confirmationSamples.length < 2) return null;
  function renderButton(sample, index) {
    const title = `${index + 1}: ${translateTerm(sample.state)}`;
    const attributes = {
      "data-status": sample.state,
      "aria-pressed": sample === selectedSample,
      "aria-label": title,
      title,
    };
    return h("button.pr-sample", { ...attributes, onclick: () => onSelect(sample) }, getTermIcon(sample.state));
  }
  return h(
    ".pr-samples",
    h("span.pr-label", t("Samples")),
    samples.map(renderButton),
    confirmationSamples.length > 0 && [h("span.pr-label", t("Resampled")), confirmationSamples.map(renderButton)],
  );
}

function getWorstSample(samples) {
  const getRank = (sample) => STATES_BY_SEVERITY.indexOf(sample.state);
  return samples.toSorted((a, b) => getRank(a) - getRank(b) || a.total - b.total)[0] ?? EMPTY_SAMPLE;
}

function renderPreference({ winner, reason }) {
  return renderField(t("Judge prefers"), h("b", translateTerm(winner)), reason && ` · ${reason}`);
}

// Render a case with a sample picker on each side. `options` has those of `renderReplies`, and also `sides`,
// `names` ({ old, new }, appended to the column titles) and `oldInput`.
export function renderCase(item, options = {}) {
  // The worst sample decides the outcome, so it is selected first.
  const selectedSamples = { old: getWorstSample(item.old), new: getWorstSample(item.new) };
  const replies = h("");
  const buildColumn = (side) => ({
    side,
    title: renderSideTitle(side, options.names?.[side]),
    sample: selectedSamples[side],
    controls: renderSamplePicker(item[side], item[`confirm_${side}`] ?? [], selectedSamples[side], (sample) => {
      selectedSamples[side] = sample;
      updateReplies();
    }),
  });
  function updateReplies() {
    const columns = (options.sides ?? ["old", "new"]).map(buildColumn);
    const getIndex = (side) => [...item[side], ...(item[`confirm_${side}`] ?? [])].indexOf(selectedSamples[side]);
    const divergence = columns.length > 1 ? item.divergences?.[getIndex("old")]?.[getIndex("new")] : null;
    setChildren(replies, renderReplies(columns, { ...options, divergence }));
  }
  updateReplies();
  return h(".pr-case", renderQuestion(item, options.oldInput), replies, (item.preferences ?? []).map(renderPreference));
}
