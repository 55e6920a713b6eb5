// A live line chart of the points in stats.js, drawn by uPlot.

import { fill, h } from "./dom.js";
import { card } from "./components.js";
import { stats } from "./stats.js";

const HEIGHT = 190;
const SHORTEST_WINDOW_S = 30;
const clockTime = new Intl.DateTimeFormat("sv", { timeStyle: "medium" });

/** Each of `lines` has the `key` of a point, a `label` and a `tone`. */
export function chart({ title, lines, format, logarithmic, quiet, signal }) {
  const keys = lines.map(({ tone }) => h(`i.key.${tone}`));
  const values = lines.map(() => h("b"));
  const legend = lines.map(({ label }, i) => h("span.legend", {}, keys[i], label, values[i]));
  const note = h("p.chart-note", {}, quiet);
  const area = h("div.chart", { role: "img", ariaLabel: `${title}, over the last minutes` }, note);
  // A canvas cannot read CSS variables, so colours are taken from elements that use them.
  const colour =
    (element, property = "color") =>
    () =>
      getComputedStyle(element)[property];
  const axis = {
    stroke: colour(note),
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    grid: { stroke: colour(note, "borderTopColor"), width: 1 },
    ticks: { show: false },
  };

  const showValues = ({ cursor, data }) => {
    const index = cursor.idx ?? data[0].length - 1;
    values.forEach((element, i) => {
      const value = data[i + 1][index];
      fill(element, value == null ? "–" : format(value));
    });
  };
  const columns = () => ["time", ...lines.map(({ key }) => key)].map(column);
  const plot = new uPlot(
    {
      width: 0,
      height: HEIGHT,
      padding: [12, 18, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { size: 7 } },
      scales: {
        x: { range: timeRange },
        y: logarithmic ? { distr: 3, range: decades } : { range: fromZero },
      },
      axes: [
        {
          ...axis,
          size: 30,
          space: 100,
          grid: { show: false },
          values: (_, times) => times.map((time) => clockTime.format(time * 1000)),
        },
        {
          ...axis,
          size: 64,
          space: 34,
          ...(logarithmic && { splits: powersOfTen, filter: (_, splits) => splits }),
          values: (_, splits) => splits.map(format),
        },
      ],
      series: [
        {},
        ...keys.map((key) => ({
          stroke: colour(key),
          fill: logarithmic ? null : () => colour(key)().replace(")", ", 0.07)"),
          width: 1.75,
          points: { show: false, filter: isolatedPoints, size: 4, fill: colour(key) },
        })),
      ],
      hooks: { setCursor: [showValues] },
    },
    columns(),
    area,
  );

  const draw = () => {
    plot.setData(columns());
    note.hidden = plot.data[1].some((value) => value != null);
    showValues(plot);
  };
  const sizes = new ResizeObserver(() => plot.setSize({ width: area.clientWidth, height: HEIGHT }));
  sizes.observe(area);
  stats.addEventListener("change", draw, { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    plot.destroy();
  });
  draw();
  return card(title, legend, area);
}

const column = (key) => stats.points.map((point) => point[key] ?? null);

function timeRange() {
  const end = stats.points.at(-1)?.time ?? Date.now() / 1000;
  return [Math.min(stats.points[0]?.time ?? end, end - SHORTEST_WINDOW_S), end];
}

const fromZero = (_, least, most) => [0, Math.max(1, most * 1.15)];

const decades = (_, least, most) => [
  10 ** Math.floor(Math.log10(Math.min(least ?? 1, 0.0001))),
  10 ** Math.ceil(Math.log10(Math.max(most ?? 0, 0.01))),
];

function powersOfTen(_, axis, least, most) {
  const first = Math.round(Math.log10(least));
  return Array.from(
    { length: Math.round(Math.log10(most)) - first + 1 },
    (_, i) => 10 ** (first + i),
  );
}

/** The points without neighbours, which no line shows, as when an event fires only now and then. */
function isolatedPoints({ data }, series) {
  const values = data[series];
  return [...values.keys()].filter(
    (i) => values[i] != null && (values[i - 1] ?? values[i + 1]) == null,
  );
}
