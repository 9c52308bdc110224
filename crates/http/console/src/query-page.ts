// The editor, with the schema beside it and the results below.

import type { Session } from "./api.js";
import { box, button, element, failure, note } from "./dom.js";
import { Editor } from "./editor.js";
import { results } from "./results.js";
import { SchemaBrowser } from "./schema.js";

const DRAFT_KEY = "draft";

export function queryPage(session: Session): HTMLElement {
  const frame = box("editor");
  const outcome = box("outcome", note("Ctrl+Enter runs what is selected, or else everything."));
  const place = box("place");
  const runButton = button("Run", run, "primary");
  const cancelButton = button("Cancel", () => session.cancel().catch(fail));
  const editor = new Editor(frame, sessionStorage.getItem(DRAFT_KEY) ?? "", run, keepDraft);
  const schema = new SchemaBrowser(session, (text) => editor.insert(text));

  function fail(cause: unknown): void {
    outcome.replaceChildren(failure(cause));
  }

  async function execute(sql: string): Promise<void> {
    [runButton.disabled, cancelButton.hidden] = [true, false];
    try {
      const script = await session.run(sql);
      place.textContent = `${script.catalog} › ${script.database ?? "no database"}`;
      if (sql) outcome.replaceChildren(results(session, script));
      if (script.results.some((result) => !result.table)) void schema.refresh();
    } catch (cause) {
      fail(cause);
    }
    [runButton.disabled, cancelButton.hidden] = [false, true];
  }

  function run(): void {
    const sql = editor.textToRun();
    if (runButton.disabled || !sql.trim()) return;
    outcome.replaceChildren(note("Running…"));
    void execute(sql);
  }

  // An empty script tells which database the session is in.
  void execute("");
  void schema.refresh();
  const work = element("section", {}, frame, box("bar", runButton, cancelButton, place), outcome);
  return box("query-page", schema.root, work);
}

function keepDraft(text: string): void {
  try {
    sessionStorage.setItem(DRAFT_KEY, text);
  } catch {
    // It is too large, and an older draft would mislead.
    sessionStorage.removeItem(DRAFT_KEY);
  }
}
