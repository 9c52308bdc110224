// CodeMirror, set up for Doris's SQL with Python between `$$` marks. It is bundled apart, so that
// a change to the console leaves this large file as it is.

import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import { MySQL, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { type Input, type NestedParse, parseMixed, type SyntaxNodeRef } from "@lezer/common";
import { classHighlighter } from "@lezer/highlight";

const KEYWORDS = "buckets catalog catalogs distributed lateral properties qualify";
const TYPES = "array bitmap hll largeint map string struct";

const language = SQLDialect.define({
  ...MySQL.spec,
  keywords: `${MySQL.spec.keywords} ${KEYWORDS}`,
  types: `${MySQL.spec.types} ${TYPES}`,
  backslashEscapes: true,
  doubleDollarQuotedStrings: true,
}).language.configure({ wrap: parseMixed(pythonBody) });

function pythonBody({ name, from, to }: SyntaxNodeRef, input: Input): NestedParse | null {
  if (name !== "String" || input.read(from, from + 2) !== "$$") return null;
  const body = { from: from + 2, to: input.read(to - 2, to) === "$$" ? to - 2 : to };
  return body.from < body.to ? { parser: pythonLanguage.parser, overlay: [body] } : null;
}

export class Editor {
  private readonly view: EditorView;

  constructor(parent: Element, text: string, onRun: () => void, onEdit: (text: string) => void) {
    const run = (): boolean => {
      onRun();
      return true;
    };
    const extensions = [
      language,
      syntaxHighlighting(classHighlighter),
      lineNumbers(),
      history(),
      bracketMatching(),
      indentUnit.of("    "),
      placeholder("SELECT 1"),
      keymap.of([{ key: "Mod-Enter", run }, indentWithTab, ...defaultKeymap, ...historyKeymap]),
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.updateListener.of((update) => {
        if (update.docChanged) onEdit(update.state.doc.toString());
      }),
    ];
    this.view = new EditorView({ parent, doc: text, extensions, root: document });
  }

  /** What is selected, or else everything. */
  textToRun(): string {
    const { state } = this.view;
    const { from, to, empty } = state.selection.main;
    return empty ? state.doc.toString() : state.sliceDoc(from, to);
  }

  insert(text: string): void {
    this.view.dispatch(this.view.state.replaceSelection(text));
    this.view.focus();
  }
}
