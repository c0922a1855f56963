// Links ES modules from their source text, since neither a notebook nor report.html can fetch them by URL.

// Keep in sync with assets.py. Modules import only named or default bindings, from sibling files and without cycles.
const IMPORT_PATTERN = /from "\.\/([\w.]+)"/g;

// Import `sources[entryName]`; `sources` maps file names to source text.
// Each call creates new module instances, so two widgets share no module state.
export async function importModule(sources, entryName) {
  const urls = new Map();
  function getUrl(name) {
    if (!urls.has(name)) {
      const source = sources[name].replace(IMPORT_PATTERN, (_, dependency) => `from "${getUrl(dependency)}"`);
      urls.set(name, URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
    }
    return urls.get(name);
  }
  try {
    return await import(getUrl(entryName));
  } finally {
    for (const url of urls.values()) URL.revokeObjectURL(url);
  }
}
