// The entry point of the matrix: a click on a point or a row mounts that candidate's workbench below the table.

import { loadVegaEmbed, renderChartCard } from "./charts.js";
import { h, setChildren } from "./dom.js";
import { mountExplorer } from "./explorer.js";
import { defineWidget, Host, renderErrorSlot } from "./host.js";
import { getLanguage, renderBadge, t } from "./i18n.js";

// Return a transport that relays a workbench's requests and events through the matrix's `host`.
function createWorkbenchTransport(host, index) {
  return {
    async sendRequest(name, args) {
      const { data, error } = JSON.parse(await host.callAction("call_workbench", { index, name, args }, "matrix"));
      if (error) throw new Error(error);
      return data;
    },
    subscribe(handler) {
      host.setListener("workbench", (message) => message.index === index && handler(message.event, message.data));
    },
  };
}

function renderSummary({ suite, verdict, summary }, host) {
  const title = h(".pr-row", renderBadge(verdict), h("b.pr-suite.pr-grow", suite), host.renderLanguageSwitch());
  const items = summary.map((line) => h("li", line));
  return h(".pr-verdict", { "data-status": verdict }, title, h("ul", items));
}

function renderTable({ header, old, rows }, onSelect) {
  const renderCells = (tag, cells) => cells.map((cell) => h(tag, cell));
  const renderRow = ({ cells: [number, ...cells], verdict }, index) =>
    h(
      "tr.pr-mark",
      { "data-candidate": index, "data-status": verdict, onclick: () => onSelect(index) },
      // The button makes the row reachable by keyboard; its click bubbles to the row.
      h("td", h("button", { "aria-pressed": false }, `#${number}`)),
      renderCells("td", cells),
    );
  const body = h("tbody", h("tr.pr-muted", renderCells("td", old)), rows.map(renderRow));
  return h(".pr-matrix-table", h("table", h("thead", h("tr", renderCells("th", header))), body));
}

async function mountMatrix(root, host) {
  const overview = await host.callAction("get_overview", { language: getLanguage() });
  const chart = h(".pr-charts");
  const table = renderTable(overview, selectCandidate);
  const hint = t("Click a point or a row to open that comparison");
  const comparison = h(".pr-matrix-comparison", h("span.pr-label", hint));

  function showCandidate(index) {
    host.state.index = index;
    for (const [buttonIndex, button] of [...table.querySelectorAll("button")].entries()) {
      button.setAttribute("aria-pressed", buttonIndex === index);
    }
    const { error } = overview.rows[index];
    // A new element, so that a late response for the previous candidate can't render into it.
    const element = error ? h(".pr-error", error) : h("");
    setChildren(comparison, element);
    if (!error) new Host(element, createWorkbenchTransport(host, index), mountExplorer, getLanguage()).renderView();
  }

  function selectCandidate(index) {
    showCandidate(index);
    comparison.scrollIntoView({ block: "nearest" });
  }

  const sections = [renderSummary(overview, host), chart, table, renderErrorSlot("matrix"), comparison];
  setChildren(root, h(".pr-stack.pr-workbench", sections));
  if (host.state.index !== undefined) showCandidate(host.state.index);
  const handlers = {
    onMarkClick: (datum) => selectCandidate(datum.index),
    onRender: () => {},
    onError: (error) => host.showError(error.message, "matrix"),
  };
  setChildren(chart, renderChartCard(await loadVegaEmbed(host), overview.spec, handlers));
}

export default defineWidget(mountMatrix);
