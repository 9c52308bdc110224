// Builds elements. A string always becomes a text node, never markup.

export type Child = Node | string | null | undefined | false;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

export function box(className: string, ...children: Child[]): HTMLDivElement {
  return element("div", { className }, ...children);
}

export function button(label: string, onclick: () => void, className = ""): HTMLButtonElement {
  return element("button", { type: "button", className, onclick }, label);
}

export function shape(
  tag: keyof SVGElementTagNameMap,
  attributes: Record<string, string | number>,
  ...children: Child[]
): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...present(children));
  return made;
}

export function note(text: string): HTMLElement {
  return element("p", { className: "note" }, text);
}

export function failure(cause: unknown): HTMLElement {
  const text = cause instanceof Error ? cause.message : String(cause);
  return element("pre", { className: "failure", role: "alert" }, text);
}

/** What `make` gives, or else why it failed. */
export async function orFailure(make: () => Promise<Node>): Promise<Node> {
  try {
    return await make();
  } catch (cause) {
    return failure(cause);
  }
}

function present(children: Child[]): (Node | string)[] {
  return children.filter((child): child is Node | string => Boolean(child));
}
