// Calls the server. Every value of a table arrives as text, or as null.

export type Cell = string | null;

export interface Column {
  name: string;
  type: string;
  isNumber: boolean;
}

export interface Table {
  columns: Column[];
  rows: Cell[][];
  /** False if the server stopped reading before the last row. */
  isWhole: boolean;
}

export interface Result {
  statement: string;
  queryId: string;
  milliseconds: number;
  warnings: string[];
  table?: Table;
  affectedRows?: number;
  info?: string;
}

export interface ScriptOutcome {
  /** Those of the statements before any that failed. */
  results: Result[];
  error: string | null;
  catalog: string;
  database: string | null;
}

export interface Login {
  token: string;
  user: string;
  version: string;
}

export type Row = Record<string, Cell | undefined>;

export async function logIn(user: string, password: string): Promise<Login> {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  const response = await post("login", `Basic ${btoa(String.fromCodePoint(...bytes))}`);
  return { ...(await answerOf<Login>(response)), user };
}

export class Session {
  constructor(
    readonly login: Login,
    private readonly onEnd: (reason: string) => void,
  ) {}

  run(sql: string): Promise<ScriptOutcome> {
    return this.call("run", { sql });
  }

  /** One of the server's fixed listings, which works while a statement runs. */
  async view(name: string, parameters: Record<string, string> = {}): Promise<Row[]> {
    const query = new URLSearchParams({ name, ...parameters });
    const { table } = await this.call<Result>(`view?${query}`);
    const names = table?.columns.map((column) => column.name) ?? [];
    return (table?.rows ?? []).map((cells) =>
      Object.fromEntries(names.map((heading, at) => [heading, cells[at]])),
    );
  }

  cancel(): Promise<unknown> {
    return this.call("cancel");
  }

  logOut(): Promise<unknown> {
    return this.call("logout");
  }

  private async call<T>(action: string, body?: object): Promise<T> {
    const response = await post(action, `Bearer ${this.login.token}`, body);
    if (response.status === 401) this.onEnd("The session has ended. Log in again.");
    return answerOf(response);
  }
}

async function post(action: string, authorization: string, body?: object): Promise<Response> {
  const request = { method: "POST", headers: { authorization }, body: JSON.stringify(body) };
  try {
    return await fetch(`/console/${action}`, request);
  } catch {
    throw new Error("The server did not answer.");
  }
}

async function answerOf<T>(response: Response): Promise<T> {
  if (!response.headers.get("content-type")?.includes("json")) {
    throw new Error(await response.text());
  }
  const answer = await response.json();
  if (answer.error && !answer.results) throw new Error(answer.error);
  return answer;
}
