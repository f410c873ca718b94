// The panes that hold graphs, and which of their boxes the selection lights.

import { blocksOf } from "./blocks.js";
import { button, choice, fill, html, whenChanged } from "./dom.js";
import { graphView } from "./graph.js";
import { panelAnswer } from "./panels.js";

const COLOURS = { "": "colour by…", gradient: "gradient size", time: "time", bytes: "bytes" };

export function pane(view, title, tools, ...body) {
  const head = html("div", { class: "mg-pane-head" }, html("span", { class: "mg-pane-title" }, title), tools);
  return html("section", { class: "mg-pane", "data-view": view }, head, body);
}

const isLeaf = (card) => card.op === "input" || card.op === "constant";

/** Whether a folded box holds the card's node. */
export const spans = (box, card) => box.span && card && box.span[0] <= card.at && card.at < box.span[1];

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

/** Beside a train session's tape: what the kernel has to say about its arena and its loss scale. */
export function sessionPane(store) {
  const body = html("div", { class: "mg-report mg-panel" });
  const show = whenChanged((report) => fill(body, report && blocksOf(store, report)));
  store.views.push(() => show(store.get("session")));
  return pane("session", "Memory and precision", null, body);
}
