// What happens inside? The three tapes as a table that can be searched.

import { aside, tableBlock } from "./blocks.js";
import { choice, fill, html, whenChanged } from "./dom.js";
import { formatCount } from "./numbers.js";

const MOST_ROWS = 300;

/** The rows that match. A tape that arrived whole is searched here, and a longer one by the kernel. */
export function tapeRows(store, which, query) {
  const start = store.get(`tape:${which}:`);
  if (!start) return undefined;
  const searched = query && start.rows.length < start.total && store.kernel && store.get(`tape:${which}:${query}`);
  if (searched || !query) return { ...(searched || start), source: searched || start };
  const rows = start.rows.filter((row) => row.words.includes(query));
  return {
    head: start.head,
    rows,
    total: rows.length,
    source: start,
    partial: store.kernel && start.rows.length < start.total,
  };
}

export function tapePanel(store) {
  let which = "forward";
  const tapes = choice("Which tape", { forward: "forward", bprop: "raw bprop", optimized: "optimised" }, (key) => {
    which = key;
    store.redraw();
  });
  const input = html("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the tape",
    oninput: () => store.redraw(),
  });
  const [body, amount] = [html("div"), html("span", { class: "mg-faint" })];
  const show = whenChanged((_source, query) => {
    const found = tapeRows(store, which, query);
    const rows = found?.rows.slice(0, MOST_ROWS);
    fill(body, found ? tableBlock(store, { head: found.head, rows }) : aside(store.excuse(`tape:${which}:`)));
    const part = found && rows.length < found.total ? `the first ${rows.length} of ` : "";
    fill(amount, found && `${part}${formatCount(found.total)} ${found.total === 1 ? "row" : "rows"}`);
  });
  const update = () => {
    const query = input.value.trim().toLowerCase();
    tapes.show(which);
    show(tapeRows(store, which, query)?.source, query);
  };
  const key = aside(
    "Tier is the kind of kernel that serves an op. Hits count how often its shapes were already inferred.",
  );
  return {
    element: html(
      "div",
      { class: "mg-stacked" },
      html("div", { class: "mg-row" }, tapes.element, input, amount),
      body,
      key,
    ),
    update,
  };
}
