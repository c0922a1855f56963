// The workbench's chart tabs: Vega-Lite specs rendered in the page's theme, with clickable marks.

import { h, renderSegmentedControl, setChildren } from "./dom.js";
import { splitTag } from "./filters.js";
import { getLanguage, t } from "./i18n.js";
import { renderHistoryTable, renderPrompts } from "./overview.js";

// The global is shared by all widgets of a page, so Vega is transferred and parsed once.
export async function loadVegaEmbed(host) {
  if (!globalThis.promptregVegaEmbed) {
    const url = URL.createObjectURL(new Blob([await host.callAction("get_vega_script")], { type: "text/javascript" }));
    await import(url);
    URL.revokeObjectURL(url);
  }
  return globalThis.promptregVegaEmbed;
}

function buildChartConfig(element) {
  // With currentColor, a theme change needs no re-render.
  const text = {
    labelColor: "currentColor",
    titleColor: "currentColor",
    labelFontSize: 11,
    titleFontSize: 11,
    titleFontWeight: 400,
  };
  const lines = {
    gridColor: "currentColor",
    gridOpacity: 0.1,
    domainColor: "currentColor",
    domainOpacity: 0.25,
    ticks: false,
    labelPadding: 5,
  };
  return {
    background: "transparent",
    font: getComputedStyle(element).fontFamily,
    padding: 2,
    view: { stroke: null },
    axis: { ...text, ...lines, titleOpacity: 0.65 },
    legend: { ...text, offset: 6, symbolSize: 70, columnPadding: 8, layout: { top: { anchor: "end" } } },
  };
}

// Return [element, datum] for each mark whose datum has `tags`.
function findTaggedMarks(element) {
  const marks = [...element.querySelectorAll(".role-mark:not(.mark-text) > *")];
  return marks.filter((mark) => mark.__data__?.datum?.tags).map((mark) => [mark, mark.__data__.datum]);
}

// Dim the marks that `filterTags` exclude. A tag applies only to marks that have a tag of the same kind.
function dimExcludedMarks(element, filterTags) {
  const getKind = (tag) => splitTag(tag)[0].split(".")[0];
  for (const [mark, { tags }] of findTaggedMarks(element)) {
    const applicableTags = filterTags.filter((tag) => tags.map(getKind).includes(getKind(tag)));
    mark.classList.toggle("pr-dimmed", !applicableTags.every((tag) => tags.includes(tag)));
  }
}

export function renderChartCard(vegaEmbed, { title, ...spec }, { onMarkClick, onRender, onError }) {
  const container = h(".pr-chart");
  const heading = h(".pr-row", h("b", title.text), h("span.pr-label", title.subtitle));
  const card = h(".pr-card", { "data-chart": spec.name }, heading, container);
  let width = 0;
  let lastRender = Promise.resolve();
  async function renderChart(previousResult) {
    previousResult?.finalize();
    const sizedSpec = { ...spec, width, autosize: { type: "fit-x", contains: "padding" } };
    const theme = getComputedStyle(card).colorScheme === "dark" ? "dark" : "light";
    const options = { actions: false, renderer: "svg", config: buildChartConfig(card), tooltip: { theme } };
    const result = await vegaEmbed(container, sizedSpec, options);
    for (const [mark, datum] of findTaggedMarks(container)) {
      mark.classList.add("pr-mark");
      mark.addEventListener("click", () => onMarkClick(datum));
    }
    onRender();
    return result;
  }
  // This also triggers the first render: the card has no width until it is attached.
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width || Math.abs(contentRect.width - width) < 2) return;
    width = contentRect.width;
    lastRender = lastRender.then(renderChart).catch(onError);
  }).observe(heading);
  return card;
}

function getClickHint(group) {
  if (["history", "prompts"].includes(group)) return null;
  if (group === "expected") {
    return t("Click a cell to list its cases, or a bar to list wrong answers");
  }
  return t("Click a bar or a point to list its cases");
}

// Return { element, showGroup(group), updateMarks() }. Call `updateMarks` when the filter changes.
export function createChartTabs(run, host, onMarkClick) {
  const labels = {
    results: t("Results"),
    expected: t("Expected answers"),
    scores: t("Scores"),
    usage: t("Length, time, cost"),
    history: t("History"),
    prompts: t("Prompts"),
  };
  const options = [...run.groups, "prompts"].map((group) => [group, labels[group]]);
  const tabs = h(".pr-row");
  const body = h(".pr-charts");
  const updateMarks = () => dimExcludedMarks(body, host.state.tags);
  const handlers = { onMarkClick, onRender: updateMarks, onError: (error) => host.showError(error.message) };
  async function showGroup(group) {
    host.state.group = group;
    const hint = getClickHint(group);
    setChildren(tabs, renderSegmentedControl(options, group, showGroup), h("span.pr-label", hint));
    if (group === "prompts") {
      setChildren(body, renderPrompts(run));
      return;
    }
    const [{ specs, runs }, vegaEmbed] = await Promise.all([
      host.callAction("get_charts", { group, language: getLanguage() }),
      loadVegaEmbed(host),
    ]);
    if (host.state.group !== group) return;
    const cards = specs.map((spec) => renderChartCard(vegaEmbed, spec, handlers));
    setChildren(body, cards, runs && renderHistoryTable(runs));
  }
  return { element: h(".pr-stack", tabs, body), showGroup, updateMarks };
}
