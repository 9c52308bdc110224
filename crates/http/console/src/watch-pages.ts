// The pages that show what the server is doing.

import type { Row, Session } from "./api.js";
import { box, button, type Child, element, failure, orFailure } from "./dom.js";
import { duration, size } from "./format.js";
import { type Field, listings } from "./listing.js";
import { plan } from "./plan.js";

export function activityPage(session: Session): HTMLElement {
  const cancel = ({ QueryId }: Row): Child =>
    button("Cancel", () => {
      session.view("kill", { query: QueryId ?? "" }).catch((cause) => popUp(failure(cause)));
    });
  const showPlan = ({ QUERY_ID, STATEMENT }: Row): Child =>
    button("Plan", async () => {
      const tree = await orFailure(() => plan(session, QUERY_ID ?? ""));
      popUp(element("pre", {}, STATEMENT), tree);
    });
  const isRunning = (row: Row): boolean => row.Command === "Query" && row.CurrentConnected === "No";
  const running = {
    title: "Running",
    whenEmpty: "Nothing is running.",
    read: async () => (await session.view("sessions")).filter(isRunning),
    fields: [
      { name: "User" },
      text("Database", "Db"),
      { name: "State", show: (row: Row) => badge(row.State === "OK" ? "RUNNING" : row.State) },
      number("Time", "Time", (seconds) => `${seconds} s`),
      { name: "Statement", show: (row: Row) => code(row.Info) },
      text("Query id", "QueryId"),
      { name: "", show: cancel },
    ],
  };
  const history = {
    title: "History",
    whenEmpty: "No statement has ended yet.",
    read: () => session.view("history"),
    fields: [
      { name: "Started", show: (row: Row) => row.START_TIME?.slice(0, 19) },
      text("User", "USER"),
      { name: "State", show: (row: Row) => badge(row.STATE) },
      number("Time", "DURATION_MS", duration),
      number("Rows", "ROW_COUNT", (rows) => rows.toLocaleString("en")),
      number("Memory", "PEAK_MEMORY_BYTES", size),
      {
        name: "Statement",
        show: (row: Row) => box("", code(row.STATEMENT), box("reason", row.ERROR_MESSAGE)),
      },
      { name: "", show: showPlan },
    ],
  };
  return listings(running, history);
}

export function jobsPage(session: Session): HTMLElement {
  const table = (row: Row): Child => `${row.CatalogName}.${row.DbName}.${row.TableName}`;
  return listings({
    title: "Index jobs",
    whenEmpty: "There are no jobs. CREATE INDEX on a Lance table starts one.",
    read: async () =>
      (await session.view("jobs")).sort((a, b) => Number(b.JobId) - Number(a.JobId)),
    fields: [
      text("Job", "JobId"),
      { name: "Table", show: table },
      text("Index", "IndexName"),
      { name: "Operation" },
      { name: "State", show: (row) => badge(row.State) },
      { name: "Progress", show: progress },
      { name: "Attempts", isNumber: true },
      text("Updated", "UpdateTime"),
      { name: "Message" },
    ],
  });
}

export function pythonPage(session: Session): HTMLElement {
  const workers = {
    title: "Python workers",
    whenEmpty: "The coordinator has no workers. They start when it calls a function.",
    read: () => session.view("python-workers"),
    fields: [
      { name: "Function" },
      text("Process", "Worker"),
      { name: "State", show: (row: Row) => badge(row.State) },
      number("Memory", "MemoryBytes", size),
      text("Started (UTC)", "StartTimeUtc"),
    ],
  };
  const output = {
    title: "Output, newest first",
    whenEmpty: "No function has printed anything on the coordinator.",
    read: async () => (await session.view("python-output")).reverse(),
    fields: [
      text("Time (UTC)", "TimeUtc"),
      { name: "Function" },
      text("Process", "Worker"),
      { name: "Line", show: (row: Row) => code(row.Line) },
    ],
  };
  return listings(workers, output);
}

export function nodesPage(session: Session): HTMLElement {
  const read = async (): Promise<Row[]> => {
    const [servers, backends] = [await session.view("frontends"), await session.view("backends")];
    const workers = backends.filter((node) => node.NodeRole === "computation");
    const role = (node: Row): string => (node.IsMaster === "true" ? "coordinator" : "standby");
    return [
      ...servers.map((node) => ({ ...node, Role: role(node), ClusterPort: node.RpcPort })),
      ...workers.map((node) => ({ ...node, Role: "worker", ClusterPort: node.HeartbeatPort })),
    ];
  };
  const state = ({ Alive, SystemDecommissioned }: Row): Child =>
    badge(Alive !== "true" ? "lost" : SystemDecommissioned === "true" ? "draining" : "alive");
  const port = (name: string, column: string): Field =>
    number(name, column, (value) => (value < 0 ? "" : String(value)));
  return listings({
    title: "Nodes",
    whenEmpty: "There are no nodes.",
    read,
    fields: [
      { name: "Role" },
      { name: "Host" },
      { name: "Id", show: (row) => row.BackendId ?? row.Name?.replace(/^nerite_?/, "") },
      port("MySQL port", "QueryPort"),
      port("Cluster port", "ClusterPort"),
      { name: "State", show: state },
      text("Started", "LastStartTime"),
      { name: "Version" },
      text("Problem", "ErrMsg"),
    ],
  });
}

function text(name: string, column: string): Field {
  return { name, show: (row) => row[column] };
}

function number(name: string, column: string, format: (value: number) => string): Field {
  return { name, isNumber: true, show: (row) => row[column] && format(Number(row[column])) };
}

function code(text: Child): Child {
  return element("code", {}, text);
}

function badge(state: string | null | undefined): Child {
  const made = element("span", { className: "badge" }, state);
  made.dataset.state = state?.toLowerCase();
  return made;
}

/** The text is a stage, and then `done/total` if the total is known. */
function progress({ State, Progress }: Row): Child {
  if (State !== "RUNNING") return Progress;
  const [, done, total] = Progress?.match(/ (\d+)\/(\d+)/) ?? [];
  const known = Number(total) > 0 ? { max: Number(total), value: Number(done) } : {};
  return box("", element("progress", known), " ", Progress);
}

function popUp(...children: Child[]): void {
  const close = button("Close", () => dialog.close());
  const dialog = element("dialog", { onclose: () => dialog.remove() }, close, ...children);
  document.body.append(dialog);
  dialog.showModal();
}
