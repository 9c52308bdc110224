// What a script gave: a line for each statement, and the chosen one's table, chart or plan.

import type { Result, ScriptOutcome, Session } from "./api.js";
import { chart } from "./chart.js";
import { downloadCsv } from "./csv.js";
import { box, button, element, failure, note, orFailure } from "./dom.js";
import { count, duration, shortened } from "./format.js";
import { grid } from "./grid.js";
import { plan } from "./plan.js";

export function results(session: Session, { results, error }: ScriptOutcome): HTMLElement {
  const shown = box("result");
  const options = results.map((result, at) =>
    element("option", {}, `${at + 1}. ${shortened(result.statement.replace(/\s+/g, " "), 120)}`),
  );
  const chooser = element("select", { ariaLabel: "Statement" }, ...options);
  const show = (): void => {
    const result = results[chooser.selectedIndex];
    if (result) shown.replaceChildren(...parts(session, result));
  };
  const lastTable = results.findLastIndex((result) => result.table);
  chooser.selectedIndex = lastTable < 0 ? results.length - 1 : lastTable;
  chooser.onchange = show;
  show();
  const ran = results.length > 0 ? `After ${count(results.length, "statement")}: ` : "";
  return box(
    "results",
    error && failure(ran + error),
    ...results.flatMap((result) => result.warnings).map((text) => box("warning", text)),
    results.length > 1 && chooser,
    results.length === 0 && !error && note("There was no statement to run."),
    shown,
  );
}

function parts(session: Session, result: Result): Node[] {
  const { table, queryId, affectedRows, info } = result;
  const views = new Map<string, () => Node | Promise<Node>>();
  if (table) {
    views.set("Table", () => grid(table.columns, table.rows)).set("Chart", () => chart(table));
  } else {
    views.set("Outcome", () => note(info || "OK"));
  }
  views.set("Plan", () => plan(session, queryId));
  const pane = box("pane");
  const tabs = [...views].map(([name, make]) => {
    const tab = button(name, async () => {
      for (const other of tabs) other.ariaPressed = String(other === tab);
      const made = await orFailure(async () => make());
      if (tab.ariaPressed === "true") pane.replaceChildren(made);
    });
    return tab;
  });
  tabs[0]?.click();
  const rows = count(table?.rows.length ?? affectedRows ?? 0, "row");
  const extent = !table
    ? `${rows} affected`
    : table.isWhole
      ? rows
      : `Stopped at the first ${rows}`;
  const label = table?.isWhole ? "Download CSV" : `Download these ${rows}`;
  const bar = box(
    "bar",
    box("tabs", ...tabs),
    element("output", {}, `${extent} · ${duration(result.milliseconds)}`),
    table && button(label, () => downloadCsv(table)),
  );
  return [bar, pane];
}
