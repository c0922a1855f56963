// Unsaved input, stored in localStorage so that it survives a page reload and a kernel restart.

const DRAFT_PREFIX = "promptreg-draft:";
// The drafts that localStorage rejected. They last until the page is reloaded.
const memoryDrafts = new Map();

// Return `accessStorage()`, or null if it throws, as localStorage does in a sandboxed frame.
export function tryStorage(accessStorage) {
  try {
    return accessStorage();
  } catch {
    return null;
  }
}

export function loadDraft(key) {
  return memoryDrafts.get(key) ?? tryStorage(() => JSON.parse(localStorage.getItem(DRAFT_PREFIX + key)));
}

export function saveDraft(key, draft) {
  memoryDrafts.set(key, draft);
  tryStorage(() => {
    localStorage.setItem(DRAFT_PREFIX + key, JSON.stringify(draft));
    memoryDrafts.delete(key);
  });
}

export function deleteDraft(key) {
  memoryDrafts.delete(key);
  tryStorage(() => localStorage.removeItem(DRAFT_PREFIX + key));
}
