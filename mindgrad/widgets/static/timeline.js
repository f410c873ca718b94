// Why was the graph rebuilt? The kept runs in order; pick one to see it, and another to compare it with.

import { aside, badge, blocksOf } from "./blocks.js";
import { button, fill, html, pressable, whenChanged } from "./dom.js";
import { formatCount } from "./numbers.js";

export function timelinePanel(store) {
  let compared = null;
  const [list, difference] = [html("div", { class: "mg-stacked" }), html("div", { class: "mg-stacked" })];

  const row = (run, at, { shown, runs }, reasons) => {
    const compare = (event) => {
      event.stopPropagation();
      compared = compared === at ? null : at;
      store.redraw();
    };
    const pick = () => store.set({ index: at === runs.length - 1 ? -1 : at });
    const sentences = reasons?.sentences ?? [];
    const reason = at && sentences[at] && sentences[at] === sentences[at - 1] ? "Likewise." : sentences[at];
    const notes = [run.parent && `Inside ${run.parent}.`, run.nonfinite && "Holds NaN or inf.", reason];
    const control = button("compare", compare, {
      "aria-pressed": String(compared === at),
      onkeydown: (event) => event.key === "Enter" && event.stopPropagation(),
    });
    return html(
      "tr",
      { tabindex: 0, "data-run": at, "aria-selected": String(at === shown), ...pressable(pick) },
      html("td", {}, run.parent ? `↳ ${run.name}` : run.name),
      html("td", {}, badge(run.status)),
      html("td", {}, notes.filter(Boolean).join(" ")),
      html("td", {}, at === shown ? html("span", { class: "mg-faint" }, "on screen") : control),
    );
  };

  const showList = whenChanged((timeline, reasons) => {
    if (!timeline) return fill(list, aside("A saved page holds this one run."));
    const counts = Object.entries(timeline.counts).filter(([, amount]) => amount);
    const total = counts.reduce((sum, [, amount]) => sum + amount, 0);
    const sampled =
      total > timeline.runs.length ? " The first, the rebuilt, the first non-finite and the latest are kept." : "";
    const rows = timeline.runs.map((run, at) => row(run, at, timeline, reasons));
    fill(
      list,
      total > 1 &&
        html("p", {}, `${counts.map(([status, amount]) => `${formatCount(amount)} ${status}`).join(", ")}.${sampled}`),
      total > 1 && reasons && strip(reasons.strip),
      html(
        "div",
        { class: "mg-table mg-runs" },
        html("table", { role: "grid", "aria-label": "Runs" }, html("tbody", {}, rows)),
      ),
    );
  });
  const showDifference = whenChanged((report, key) =>
    fill(difference, report ? blocksOf(store, report) : key && aside(store.excuse(key))),
  );

  const update = () => {
    const { timeline } = store.answers;
    if (!timeline || compared === timeline.shown || compared >= timeline.runs.length) compared = null;
    const key = compared === null ? null : `difference:${compared}:${timeline.shown}`;
    showList(timeline, timeline && store.get("reasons"), compared);
    showDifference(key && store.get(key), key);
  };
  return { element: html("div", { class: "mg-stacked" }, list, difference), update };
}

/** Every pass from first to last, as stretches of one status. */
function strip(stretches) {
  const parts = stretches.map(([status, length]) => {
    const part = html("span", { class: `mg-is-${status}`, title: status });
    part.style.flexGrow = length;
    return part;
  });
  return html("div", { class: "mg-strip", role: "img", "aria-label": "The runs' statuses over time" }, parts);
}
