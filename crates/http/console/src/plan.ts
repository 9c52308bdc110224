// A query's operators as a tree, with the rows and the time of each.

import type { Row, Session } from "./api.js";
import { box, element, note } from "./dom.js";
import { count, duration } from "./format.js";

export async function plan(session: Session, queryId: string): Promise<HTMLElement> {
  const operators = await session.view("profile", { query: queryId });
  if (operators.length === 0) {
    return note("No plan was kept. A session keeps them after SET enable_profile = true.");
  }
  const total = operators.reduce((sum, operator) => sum + Number(operator.TIME_MS), 0);
  const root = element("ul", { className: "plan" });
  // The list that takes the operators of each depth.
  const lists = [root];
  for (const operator of operators) {
    const [depth, inputs] = [Number(operator.DEPTH), element("ul")];
    (lists[depth] ?? root).append(element("li", {}, card(operator, total), inputs));
    lists.splice(depth + 1, Infinity, inputs);
  }
  return box("", root, note("Rows flow upwards. A time is the operator's own, on all threads."));
}

function card({ OPERATOR, ROW_COUNT, TIME_MS, DETAIL }: Row, total: number): HTMLElement {
  const summary = element(
    "summary",
    {},
    element("b", {}, OPERATOR),
    element("code", {}, DETAIL),
    box("number", ROW_COUNT && count(Number(ROW_COUNT), "row")),
    box("number", TIME_MS && duration(Number(TIME_MS))),
    element("meter", { max: total || 1, value: Number(TIME_MS), title: "Share of the time" }),
  );
  return element("details", { className: "operator" }, summary, element("pre", {}, DETAIL));
}
