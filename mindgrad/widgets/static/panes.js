// The three panes: the forward graph, the replacement map and the bprop graph.

import { blocksOf } from "./blocks.js";
import { button, choice, fill, html, pressable, setAttribute, setText, whenChanged } from "./dom.js";
import { graphView } from "./graph.js";
import { formatCount } from "./numbers.js";
import { panelAnswer } from "./panels.js";

const COLOURS = { "": "colour by…", gradient: "gradient size", time: "time", bytes: "bytes" };

function pane(view, title, tools, ...body) {
  const head = html("div", { class: "mg-pane-head" }, html("span", { class: "mg-pane-title" }, title), tools);
  return html("section", { class: "mg-pane", "data-view": view }, head, body);
}

const spans = (box, card) => box.span && card && box.span[0] <= card.at && card.at < box.span[1];

/** What the open panel wants shown on the graphs. */
function accents(store) {
  const answer = ["paths", "problems", "check"].includes(store.state.panel) && panelAnswer(store);
  const lights = store.state.path ?? answer?.lights;
  return {
    lights: lights && new Set(lights),
    fade: store.state.panel === "paths",
    marks: answer?.marks && new Set(answer.marks),
  };
}

export function forwardPane(store, title = "Forward") {
  const graph = graphView(store, "Forward graph", (box) => {
    const selected = store.card(store.state.selected);
    if (!selected) return false;
    const ids = selected.origins ?? [selected.id];
    if (!box.span) return ids.includes(box.node);
    return spans(box, selected) && !store.level.forward.boxes.some((other) => !other.span && ids.includes(other.node));
  });
  const colour = html(
    "select",
    { "aria-label": "Colour the graph by", onchange: () => store.set({ colour: colour.value }) },
    Object.entries(COLOURS).map(([value, text]) => html("option", { value }, text)),
  );
  const key = html("div", { class: "mg-heat-key" });
  store.views.push(() => {
    const { level, state } = store;
    const heat = state.colour ? store.get(`heat:${state.colour}:${level.crumbs.at(-1).key}`) : undefined;
    colour.value = state.colour;
    colour.hidden = state.concealed.length > 0;
    key.hidden = !state.colour;
    fill(key, heat?.low ? [heat.low, html("span"), heat.high] : "Nothing to measure here.");
    graph.update(level.forward, { ...accents(store), heat });
  });
  return pane("forward", title, colour, key, graph.element);
}

export function bpropPane(store) {
  const graph = graphView(store, "Bprop graph", (box, card) => {
    const selected = store.card(store.state.selected);
    if (!selected) return false;
    if (box.span)
      return selected.op !== "slot" && !isLeaf(selected) ? spans(box, selected) : card.id === selected.holder;
    if (selected.origins) return card.id === selected.id || card.members?.includes(selected.id);
    const raw = card.members ?? [card.id];
    if (box.stands) return box.stands.some((slot) => selected.reads?.includes(slot) || selected.fills?.includes(slot));
    if (card.op === "slot") return card.origins[0] === selected.id || selected.reads?.includes(raw[0]);
    if (card.op !== "constant" && card.origins?.includes(selected.id)) return true;
    // A leaf has no rule, and that of `add` makes no op: both point at the value that is their gradient.
    return !selected.makesOps && raw.at(-1) === selected.holder;
  });
  const mode = choice("Which bprop graph", { raw: "raw", optimized: "optimised" }, (key) =>
    store.set({ optimized: key === "optimized", detail: null }),
  );
  const caption = html("div", { class: "mg-caption" });
  const describe = whenChanged((text, detail) => {
    caption.hidden = !text;
    fill(caption, detail && button("‹ back", () => store.set({ detail: null })), html("span", {}, text));
  });
  store.views.push(() => {
    const { level, state, run } = store;
    const key = state.detail ?? (state.optimized && `optimized:${level.crumbs.at(-1).key}`);
    const scene = key ? store.get(key) : level.bprop;
    let text = scene ? scene.title : store.excuse(key);
    if (scene && state.optimized && !state.detail) text += run.ranOptimized ? "" : "; this run used the raw tape";
    if (scene && !scene.boxes.length) text = run.backward ? "These rules ran no ops." : "No backward pass has run.";
    mode.show(state.optimized ? "optimized" : "raw");
    describe(text, state.detail);
    const { lights, marks } = accents(store);
    graph.update(scene ?? level.bprop, { marks, lights: state.panel === "problems" ? lights : undefined });
  });
  return pane("bprop", "Bprop", mode.element, caption, graph.element);
}

const isLeaf = (card) => card.op === "input" || card.op === "constant";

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

/** Beside a train session's tape: what the kernel has to say about its arena and its loss scale. */
export function sessionPane(store) {
  const body = html("div", { class: "mg-report mg-panel" });
  const show = whenChanged((report) => fill(body, report && blocksOf(store, report)));
  store.views.push(() => show(store.get("session")));
  return pane("session", "Memory and precision", null, body);
}
