// The entry point of report.html. It implements the workbench's read-only actions on data embedded in the page.

import { mountExplorer } from "./explorer.js";
import { formatValue } from "./format.js";
import { Host } from "./host.js";
import { getLanguage } from "./i18n.js";

const readEmbeddedJson = (id) => JSON.parse(document.getElementById(id).textContent);
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

const runData = readEmbeddedJson("run");
const entriesById = new Map(runData.cases.map((entry) => [entry.row.case_id, entry]));

// Return a copy of `value` in which each reference to `runData.texts` is its text in `language`.
function resolveTexts(value, language = getLanguage()) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => resolveTexts(item, language));
  if (Number.isInteger(value.$text)) return runData.texts[language][value.$text];
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, resolveTexts(item, language)]));
}

// Mirrors `_build_search_text` in facets.py. Embedding its result would double the file size.
function buildSearchText(item) {
  const context = Array.isArray(item.context) ? item.context.map((turn) => turn.content) : [item.context];
  const replies = [...item.old, ...item.new].flatMap((sample) => [
    sample.reply,
    resolveTexts(sample.error, "en"),
    ...sample.tool_calls.flatMap(Object.values),
    ...(sample.turns ?? []).flat().flatMap((step) => [step.name, step.text, step.result]),
  ]);
  const fields = [item.case_id, item.category, item.input, item.expected_behavior, ...Object.values(item.vars)];
  fields.push(item.simulated_user?.goal, item.simulated_user?.persona);
  return normalizeText([...fields, ...context, ...replies].filter(Boolean).map(formatValue).join("\n"));
}

function containsWord(entry, word) {
  entry.searchText ??= buildSearchText(entry.detail.item);
  return entry.searchText.includes(word);
}

function selectCases({ tags, search, start }) {
  const words = normalizeText(search).split(/\s+/).filter(Boolean);
  const otherTags = tags.filter((tag) => !tag.startsWith("outcome:"));
  const matches = runData.cases.filter(
    (entry) => otherTags.every((tag) => entry.tags.includes(tag)) && words.every((word) => containsWord(entry, word)),
  );
  const selected = matches.filter((entry) => tags.every((tag) => entry.tags.includes(tag)));
  const counts = {};
  for (const { row } of matches) counts[row.outcome] = (counts[row.outcome] ?? 0) + 1;
  const rows = selected.slice(start, start + runData.overview.page_size).map((entry) => entry.row);
  return { total: selected.length, counts, rows };
}

const actions = {
  get_overview: () => resolveTexts(runData.overview),
  get_charts: ({ group, language }) => structuredClone(runData.charts[language][group]),
  get_case: ({ case_id }) => resolveTexts(entriesById.get(case_id).detail),
  get_vega_script: () => readEmbeddedJson("vega"),
  select_cases: selectCases,
};
const transport = { sendRequest: async (name, args) => actions[name](args), subscribe() {} };

new Host(document.getElementById("workbench"), transport, mountExplorer, runData.language).renderView();
