// Catalogs, databases, tables and columns, each level read when it is opened.

import type { Row, Session } from "./api.js";
import { box, button, element, note, orFailure } from "./dom.js";
import { quotedName } from "./format.js";

const LEVELS = ["catalog", "database", "table"];
const VIEWS = ["catalogs", "databases", "tables", "columns"];

export class SchemaBrowser {
  private readonly tree = box("tree");
  /** The paths that are open, which stay so when it is read again. */
  private readonly opened = new Set([JSON.stringify(["internal"])]);
  readonly root = element(
    "aside",
    { ariaLabel: "Schema" },
    box(
      "bar",
      element("h2", {}, "Schema"),
      button("Refresh", () => this.refresh(), "quiet"),
    ),
    this.tree,
  );

  constructor(
    private readonly session: Session,
    private readonly insert: (text: string) => void,
  ) {}

  async refresh(): Promise<void> {
    this.tree.replaceChildren(await this.children([]));
  }

  private children(path: string[]): Promise<Node> {
    return orFailure(async () => {
      const parameters = Object.fromEntries(path.map((name, at) => [LEVELS[at], name]));
      const rows = await this.session.view(VIEWS[path.length] ?? "", parameters);
      if (rows.length === 0) return note("Empty");
      if (path.length === LEVELS.length) return box("", ...rows.map((row) => this.column(row)));
      const names = rows.map((row) => row.CatalogName ?? Object.values(row)[0] ?? "");
      return box("", ...(await Promise.all(names.map((name) => this.branch([...path, name])))));
    });
  }

  private async branch(path: string[]): Promise<HTMLElement> {
    const key = JSON.stringify(path);
    const content = box("branch");
    const load = async (): Promise<void> => content.replaceChildren(await this.children(path));
    const open = this.opened.has(key);
    if (open) await load();
    const names = path[0] === "internal" ? path.slice(1) : path;
    const use = button("Insert", () => this.insert(names.map(quotedName).join(".")), "quiet");
    const summary = element(
      "summary",
      {},
      element("span", {}, path.at(-1)),
      path.length > 1 && use,
    );
    const details = element("details", { open }, summary, content);
    details.ontoggle = () => {
      if (!details.open) this.opened.delete(key);
      else if (!this.opened.has(key)) {
        this.opened.add(key);
        void load();
      }
    };
    return details;
  }

  private column({ Field, Type }: Row): HTMLElement {
    const name = Field ?? "";
    const use = button(name, () => this.insert(quotedName(name)), "quiet");
    return box("column", use, element("small", { title: Type ?? "" }, Type));
  }
}
