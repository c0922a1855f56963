// The prompt editor: edits the new side's prompt, and saves it as a new version.

import { renderSideTitle } from "./case.js";
import { highlightDiff } from "./diff.js";
import { h, setChildren } from "./dom.js";
import { deleteDraft, loadDraft, saveDraft } from "./drafts.js";
import { renderErrorSlot } from "./host.js";
import { t } from "./i18n.js";
import { getSideNames } from "./overview.js";
import { TrialPanel } from "./trial.js";

function renderSaveResult({ path, command }, isCurrentText) {
  const message = isCurrentText ? t`✓ Saved ${path}. ` : t`${path} has the text from before your latest change. `;
  return [message, t("Put it through the gate with "), h("code", command)];
}

// Return { element, clearResult() }. Call `clearResult` when the prompt changes.
function createSaveForm(host, edit, persistDraft) {
  const nameInput = h("input", { "aria-label": t("File name"), size: 12, value: edit.name ?? "" });
  const placeholder = t("Note: what changed, and why");
  const noteInput = h("input.pr-grow", { "aria-label": t("Note"), placeholder, value: edit.note });
  const result = h(".pr-saved", { role: "status" });
  const clearResult = () => setChildren(result);
  nameInput.addEventListener("input", () => {
    edit.name = nameInput.value;
  });
  noteInput.addEventListener("input", () => {
    edit.note = noteInput.value;
    persistDraft();
  });
  async function suggestFileName() {
    const previousName = nameInput.value;
    const suggestion = await host.callAction("suggest_file_name", {}, "save");
    if (nameInput.value !== previousName) return;
    nameInput.value = suggestion;
    edit.name = suggestion;
  }
  async function saveVersion() {
    clearResult();
    const { prompt } = edit;
    if (edit.name == null) await suggestFileName();
    const saved = await host.callAction("save_edit", { prompt, name: nameInput.value, note: noteInput.value }, "save");
    setChildren(result, renderSaveResult(saved, prompt === edit.prompt));
    suggestFileName();
  }
  if (!edit.name) suggestFileName();
  const saveButton = h("button", { onclick: saveVersion }, t("Save as new version"));
  const controls = h(".pr-row", nameInput, noteInput, saveButton);
  return { element: h(".pr-stack", controls, renderErrorSlot("save"), result), clearResult };
}

// Return { element, trialPanel, replaceText(text) }. `selectCases` is passed to the `TrialPanel`.
export function createPromptEditor(run, host, selectCases) {
  const original = run.sides.new.prompt ?? "";
  const draftKey = `edit:${run.run_id}`;
  host.state.edit ??= { prompt: original, note: "", ...loadDraft(draftKey), list: {} };
  const { edit } = host.state;
  const names = { old: getSideNames(run).new, new: t("your edit") };
  const diff = h(".pr-text.pr-prompt");
  const textarea = h("textarea", {
    "aria-label": t("Prompt"),
    spellcheck: "false",
    value: edit.prompt,
    oninput: applyEdit,
  });
  const revertButton = h("button.pr-link", { onclick: () => replaceText(original) }, t("Revert"));
  const saveForm = createSaveForm(host, edit, persistDraft);
  const trialPanel = new TrialPanel(run, host, names, selectCases);

  function persistDraft() {
    if (edit.prompt === original && !edit.note) deleteDraft(draftKey);
    else saveDraft(draftKey, { prompt: edit.prompt, note: edit.note });
  }
  function updateDiff() {
    setChildren(diff, highlightDiff(original, edit.prompt)[0]);
    revertButton.hidden = edit.prompt === original;
  }
  function applyEdit() {
    edit.prompt = textarea.value;
    persistDraft();
    updateDiff();
    saveForm.clearResult();
    trialPanel.updateControls();
  }
  // Assigning `textarea.value` would clear the undo history, so an accidental click would lose the edit.
  function replaceText(text) {
    textarea.focus();
    textarea.select();
    document.execCommand("insertText", false, text);
  }
  updateDiff();
  const renderPane = (side, body, control) =>
    h("section.pr-side", h("header", h("b.pr-truncate", renderSideTitle(side, names[side])), control), body);
  const panes = h(".pr-sides", renderPane("old", h(".pr-body", diff)), renderPane("new", textarea, revertButton));
  return { element: h(".pr-stack.pr-edit", panes, saveForm.element, trialPanel.element), trialPanel, replaceText };
}
