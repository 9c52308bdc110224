// A table that keeps itself up to date while it is on show.

import type { Row } from "./api.js";
import { box, type Child, element, failure, note } from "./dom.js";
import { grid, type Heading } from "./grid.js";

const REFRESH_MILLISECONDS = 1500;

export interface Field extends Heading {
  /** By default, the row's column of this name. */
  show?: (row: Row) => Child;
}

export interface Listing {
  title: string;
  whenEmpty: string;
  read: () => Promise<Row[]>;
  fields: Field[];
}

export function listings(...all: Listing[]): HTMLElement {
  const parts = all.map((listing) => ({ listing, content: box("pane"), shown: "" }));
  const sections = parts.map(({ listing: { title }, content }) =>
    element("section", { ariaLabel: title }, element("h2", {}, title), content),
  );
  const page = box("listings", ...sections);
  // One at a time, so that the list of running statements never catches the others.
  const refresh = async (): Promise<void> => {
    if (!page.isConnected) return;
    for (const part of document.hidden ? [] : parts) {
      const rows = await part.listing.read().catch((cause: unknown) => String(cause));
      // Drawing the same rows again would lose a selection.
      if (JSON.stringify(rows) === part.shown) continue;
      part.shown = JSON.stringify(rows);
      part.content.replaceChildren(drawn(part.listing, rows));
    }
    setTimeout(refresh, REFRESH_MILLISECONDS);
  };
  setTimeout(refresh);
  return page;
}

function drawn({ fields, whenEmpty }: Listing, rows: Row[] | string): Node {
  if (typeof rows === "string") return failure(rows.replace(/^Error: /, ""));
  if (rows.length === 0) return note(whenEmpty);
  const cells = (row: Row): Child[] =>
    fields.map(({ name, show }) => (show ? show(row) : row[name]) ?? "");
  return grid(fields, rows.map(cells));
}
