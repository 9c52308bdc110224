// A quick chart of one column of a result against another.

import type { Cell, Column, Table } from "./api.js";
import { box, element, note, shape } from "./dom.js";
import { shortened } from "./format.js";

const [WIDTH, HEIGHT] = [1100, 300];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, WIDTH - 48, 12, HEIGHT - 28];
const BARS_MAX = 100;
const LABEL_PIXELS_PER_CHARACTER = 7.5;
const LABEL_CHARACTERS_MAX = 20;
/** Every bar has a label if they can be this long. */
const LABEL_CHARACTERS_MIN = 5;
const TICK_TEXT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

interface Point {
  label: string;
  /** Its place along a line. */
  x: number;
  y: number;
  text: string;
}

type Scale = (value: number) => number;

export function chart(table: Table): HTMLElement {
  const all = table.columns.map((column, at): [string, number] => [column.name, at]);
  const numbers = all.filter(([, at]) => table.columns[at]?.isNumber);
  if (numbers.length === 0) return note("A chart needs a column of numbers.");
  const firstLabel = Math.max(
    table.columns.findIndex((column) => !column.isNumber),
    0,
  );
  const firstValue = numbers.find(([, at]) => at !== firstLabel)?.[1] ?? firstLabel;
  const isLine = isScaled(table.columns[firstLabel]) && table.rows.length > 20;
  const kinds = ["Bars", "Line"].map((name, at): [string, number] => [name, at]);
  const kind = choice("Kind", kinds, Number(isLine));
  const [x, y] = [choice("X", all, firstLabel), choice("Y", numbers, firstValue)];
  const drawing = box("drawing");
  const draw = (): void => {
    const points = pointsOf(table, Number(x.value), Number(y.value));
    if (points.length === 0) drawing.replaceChildren(note("There are no numbers to draw."));
    else drawing.replaceChildren(...(kind.value === "1" ? [line(points)] : bars(points)));
  };
  const controls = [kind, x, y].map((select) => element("label", {}, select.name, select));
  draw();
  return element("div", { className: "chart", onchange: draw }, box("bar", ...controls), drawing);
}

function choice(name: string, options: [string, number][], chosen: number): HTMLSelectElement {
  const option = ([text, at]: [string, number]): HTMLElement =>
    element("option", { value: String(at), selected: at === chosen }, text);
  return element("select", { name }, ...options.map(option));
}

function isScaled(column: Column | undefined): boolean {
  return !!column && (column.isNumber || column.type.startsWith("DATE"));
}

function pointsOf({ columns, rows }: Table, xAt: number, yAt: number): Point[] {
  const place = (cell: Cell | undefined, position: number): number => {
    if (!isScaled(columns[xAt])) return position;
    if (columns[xAt]?.isNumber) return Number(cell ?? Number.NaN);
    return Date.parse(cell?.includes(" ") ? `${cell.replace(" ", "T")}Z` : (cell ?? ""));
  };
  const points = rows.map((row, position) => ({
    label: row[xAt] ?? "NULL",
    x: place(row[xAt], position),
    y: Number(row[yAt] ?? Number.NaN),
    text: `${row[xAt] ?? "NULL"}: ${row[yAt]}`,
  }));
  return points.filter((point) => Number.isFinite(point.y));
}

function bars(all: Point[]): Node[] {
  const points = all.slice(0, BARS_MAX);
  const step = (RIGHT - LEFT) / points.length;
  const middle = (_: Point, at: number): number => LEFT + step * (at + 0.5);
  const width = Math.min(step * 0.75, 96);
  const room = Math.floor(step / LABEL_PIXELS_PER_CHARACTER) - 2;
  for (const point of room >= LABEL_CHARACTERS_MIN ? points : []) {
    point.label = shortened(point.label, room);
  }
  const drawn = frame(points, middle, (height) =>
    points.map((point, at) => {
      const [zero, end] = [height(0), height(point.y)];
      const sides = { x: middle(point, at) - width / 2, y: Math.min(zero, end), width };
      const title = shape("title", {}, point.text);
      return shape("rect", { ...sides, height: Math.abs(zero - end) }, title);
    }),
  );
  return all.length > BARS_MAX ? [drawn, note(`The first ${BARS_MAX} rows are drawn.`)] : [drawn];
}

function line(all: Point[]): Node {
  const points = all.filter((point) => Number.isFinite(point.x)).sort((a, b) => a.x - b.x);
  const along = scale(points[0]?.x ?? 0, points.at(-1)?.x ?? 0, LEFT, RIGHT);
  const middle = (point: Point): number => along(point.x);
  return frame(points, middle, (height) => {
    const path = points.map((point) => `${middle(point)},${height(point.y)}`).join(" ");
    const dots = (points.length > BARS_MAX ? [] : points).map((point) => {
      const title = shape("title", {}, point.text);
      return shape("circle", { cx: middle(point), cy: height(point.y), r: 3 }, title);
    });
    return [shape("polyline", { points: path }), ...dots];
  });
}

/** The axes, around what `marks` draws. */
function frame(
  points: Point[],
  middle: (point: Point, at: number) => number,
  marks: (height: Scale) => SVGElement[],
): SVGElement {
  const ticks = ticksOf(points.map((point) => point.y));
  const height = scale(ticks[0] ?? 0, ticks.at(-1) ?? 1, BOTTOM, TOP);
  const parts = ticks.flatMap((tick) => [
    shape("line", { x1: LEFT, x2: RIGHT, y1: height(tick), y2: height(tick) }),
    shape("text", { x: LEFT - 8, y: height(tick) + 4, class: "tick" }, TICK_TEXT.format(tick)),
  ]);
  let takenUntil = -Infinity;
  points.forEach((point, at) => {
    const [x, text] = [middle(point, at), shortened(point.label, LABEL_CHARACTERS_MAX)];
    const half = ((text.length + 2) * LABEL_PIXELS_PER_CHARACTER) / 2;
    if (x - half < takenUntil) return;
    takenUntil = x + half;
    parts.push(shape("text", { x, y: BOTTOM + 18 }, text));
  });
  const svg = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Chart" };
  return shape("svg", svg, ...parts, ...marks(height));
}

/** Round numbers that span the values and zero. */
function ticksOf(values: number[]): number[] {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = high / 5 - low / 5 || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((it) => it >= rough) ?? rough;
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: Math.max(last - first, 1) + 1 }, (_, at) => (first + at) * step);
}

function scale(low: number, high: number, start: number, end: number): Scale {
  return (value) => start + (end - start) * (high > low ? (value - low) / (high - low) : 0.5);
}
