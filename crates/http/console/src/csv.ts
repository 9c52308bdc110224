// A result as CSV, in which no text is a formula to a spreadsheet.

import type { Cell, Table } from "./api.js";
import { element } from "./dom.js";

/** Also after blanks, which some spreadsheets trim, and in their full-width forms. */
const FORMULA_START = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;
/** A spreadsheet that splits at these may do so inside quotes too. */
const FORMULA_AFTER_SEPARATOR = /([;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g;
const NUMBER = /^-?\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;
/** Without it, Excel does not read UTF-8. */
const BYTE_ORDER_MARK = "\ufeff";

export function downloadCsv({ columns, rows }: Table): void {
  const header = columns.map((column) => field(column.name, false));
  const body = rows.map((row) => row.map((cell, at) => field(cell, !!columns[at]?.isNumber)));
  const lines = [header, ...body].map((fields) => `${fields.join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  element("a", { href, download: "result.csv" }).click();
  URL.revokeObjectURL(href);
}

function field(cell: Cell, isNumber: boolean): string {
  if (cell === null) return "";
  if (isNumber && NUMBER.test(cell)) return cell;
  const text = cell.replace(FORMULA_AFTER_SEPARATOR, "$1'");
  return `"${FORMULA_START.test(cell) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
