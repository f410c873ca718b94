// The replacement map: a row for each slot, with its old and its new value.

import { button, fill, html, pressable, setAttribute, setText, whenChanged } from "./dom.js";
import { formatCount } from "./numbers.js";
import { pane, spans } from "./panes.js";

export function replacementPane(store) {
  const total = html("span", { class: "mg-faint" });
  const body = html("div", { class: "mg-slots" });
  let [rows, folds] = [[], []];
  const build = whenChanged((level) => {
    rows = level.slots.map((slot) => slotRow(store, slot));
    folds = level.foldedSlots.map((fold) => foldRow(store, fold));
    const more = level.moreSlots;
    const head = ["slot", "out", "old → new", "bytes"].map((text) => html("th", { scope: "col" }, text));
    head[1].title = "0 for an op's only output; 1, 2, … for one of several";
    setText(total, level.slotCount ? `${level.slotBytes} in all` : "");
    fill(
      body,
      level.slotCount
        ? html(
            "table",
            { role: "grid", "aria-label": "Slots" },
            html("thead", {}, html("tr", {}, head)),
            html(
              "tbody",
              {},
              [...rows, ...folds].map((row) => row.element),
            ),
          )
        : html("p", {}, store.run.backward ? "No rule here needs a forward value." : "Slots come with backward()."),
      more > 0 && html("p", {}, `and ${formatCount(more)} more, which the Tape panel lists.`),
      level.freedCount > 0 && freedNote(store, level),
    );
  });
  store.views.push(() => {
    build(store.level);
    const selected = store.card(store.state.selected);
    const { step } = store.state;
    for (const { element, fold } of folds)
      setAttribute(element, "aria-selected", String(Boolean(spans(fold, selected))));
    for (const { element, slot, change } of rows) {
      const origin = selected?.op === "slot" ? selected.origins[0] : selected?.id;
      const lit = slot.node === origin || store.focus?.reads?.includes(slot.slot);
      const pending = step !== null && step < store.card(slot.node)?.step;
      setAttribute(element, "aria-selected", String(Boolean(lit)));
      setText(change, pending ? "· · ·" : slot.new);
      change.className = pending ? "mg-not-yet" : slot.new === "not kept" ? "mg-not-kept" : "mg-value";
    }
  });
  return pane("replacements", "Replacement map", total, body);
}

function slotRow(store, slot) {
  const change = html("span");
  const element = html(
    "tr",
    { "data-node": slot.node, tabindex: 0, ...pressable(() => store.select(slot.node)) },
    html(
      "td",
      { title: `${slot.name} ${slot.opInfo}` },
      slot.name && [html("b", {}, slot.name), " "],
      html("span", { class: slot.name ? "mg-faint" : null }, slot.opInfo),
    ),
    html("td", { class: "mg-faint" }, slot.index),
    html(
      "td",
      {},
      slot.old && [html("span", { class: "mg-faint" }, `${slot.old} →`), slot.old.startsWith("[") ? html("br") : " "],
      slot.remark && html("span", { class: "mg-faint" }, `${slot.remark} `),
      change,
    ),
    html("td", { class: "mg-faint" }, slot.bytes),
  );
  return { element, slot, change };
}

function foldRow(store, fold) {
  const element = html(
    "tr",
    { tabindex: 0, ...pressable(() => store.openBox(fold.opens)) },
    html("td", { colspan: 2 }, html("b", {}, fold.title), html("span", { class: "mg-faint" }, " ›")),
    html("td", { class: "mg-faint" }, fold.count),
    html("td", { class: "mg-faint" }, fold.bytes),
  );
  return { element, fold };
}

function freedNote(store, { freed, freedCount, freedBytes }) {
  const links = freed.map(({ node, label }) => [button(label, () => store.reveal(node), { class: "mg-link" }), " "]);
  const more = freedCount - freed.length;
  return html(
    "p",
    {},
    `Freed, as no rule needs them (${freedBytes}): `,
    links,
    more > 0 && (links.length ? `and ${formatCount(more)} more` : `${formatCount(more)} inside the boxes`),
  );
}
