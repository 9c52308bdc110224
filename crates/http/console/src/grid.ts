// Rows as a table, drawn a page at a time.

import { box, button, type Child, element } from "./dom.js";
import { shortened } from "./format.js";

const PAGE_ROWS = 200;
const CELL_CHARACTERS_MAX = 2000;

export interface Heading {
  name: string;
  type?: string;
  isNumber?: boolean;
}

export function grid(headings: Heading[], rows: Child[][]): HTMLElement {
  const alignment = (at: number): string => (headings[at]?.isNumber ? "number" : "");
  const head = headings.map(({ name, type }, at) =>
    element("th", { className: alignment(at) }, name, type && element("small", {}, type)),
  );
  const body = element("tbody");
  const more = button("Show more rows", addPage);
  function addPage(): void {
    for (const row of rows.slice(body.rows.length, body.rows.length + PAGE_ROWS)) {
      body.append(element("tr", {}, ...row.map((value, at) => cell(value, alignment(at)))));
    }
    more.hidden = body.rows.length === rows.length;
  }
  addPage();
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), body);
  return box("grid", table, more);
}

function cell(value: Child, className: string): HTMLElement {
  if (value === null) return element("td", { className: `${className} null` }, "NULL");
  const shown = typeof value === "string" ? shortened(value, CELL_CHARACTERS_MAX) : value;
  return element("td", { className }, box("cell", shown));
}
