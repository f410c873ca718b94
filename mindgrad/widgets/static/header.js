// The top of the explorer: what this run is, what looks wrong with it, and the way back out of opened boxes.

import { tableBlock } from "./blocks.js";
import { button, fill, html, iconButton, setAttribute, setText, whenChanged } from "./dom.js";
import { formatCount } from "./numbers.js";
import { tapeRows } from "./tape.js";

const FORMATS = ["html", "svg", "png", "pdf", "dot", "json"];
const MOST_FINDINGS = 3;
const MOST_MATCHES = 8;

export const badge = (status) => html("span", { class: `mg-badge mg-is-${status}` }, status);

export function header(store, togglePresenting) {
  const [title, status, facts] = [
    html("code", { class: "mg-heading" }),
    html("span"),
    html("span", { class: "mg-facts" }),
  ];
  const reason = html("p", { class: "mg-reason" });
  const findings = html("div", { class: "mg-findings" });
  const search = searchBox(store);
  const saves = html(
    "div",
    { class: "mg-drawer", hidden: "" },
    "Save this run as",
    FORMATS.map((format) => button(`.${format}`, () => store.kernel.download(format))),
  );
  const tools = html(
    "span",
    { class: "mg-tools" },
    iconButton("search", "Find a node", search.toggle),
    store.kernel && iconButton("save", "Save", () => saves.toggleAttribute("hidden")),
    iconButton("present", "Present", togglePresenting),
  );
  const showFindings = whenChanged(() => {
    const lines = store.run.findings.slice(0, MOST_FINDINGS).map(({ kind, node, message }) => {
      const open = () => {
        store.set({ panel: kind === "vanishing" || kind === "exploding" ? "flow" : "problems" });
        store.reveal(node);
      };
      return button([html("b", {}, kind), html("span", {}, message)], open, { class: "mg-finding", "data-kind": kind });
    });
    fill(findings, lines);
  });
  const showStatus = whenChanged((word) => fill(status, badge(word)));
  store.views.push(() => {
    const { run, answers, state } = store;
    setText(title, run.title);
    setAttribute(title, "title", run.title);
    showStatus(run.error ? "failed" : state.changes.length ? "what-if" : run.status);
    setText(facts, [answers.timeline?.place, run.facts].filter(Boolean).join(" · "));
    setText(reason, run.reason);
    showFindings(JSON.stringify(run.findings));
    findings.hidden = !run.findings.length || state.concealed.length > 0;
  });
  const top = html("div", { class: "mg-top" }, title, html("span", { class: "mg-state" }, status, facts), tools);
  return html("div", { class: "mg-header" }, top, reason, findings, search.element, saves);
}

function searchBox(store) {
  const close = () => {
    input.value = "";
    element.hidden = true;
    element.closest("[data-mindgrad]").focus({ preventScroll: true });
    store.redraw();
  };
  let best = null;
  let entered = false; // Enter may come before the kernel has answered
  const input = html("input", {
    type: "search",
    placeholder: "A name or an op",
    "aria-label": "Find a node by name or op",
    oninput: () => store.redraw(),
    onkeydown: (event) => {
      if (event.key !== "Escape" && !(event.key === "Enter" && !event.shiftKey)) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Escape") return close();
      entered = true;
      store.redraw();
    },
  });
  const results = html("div", { onclick: close });
  const element = html("div", { class: "mg-drawer mg-search", hidden: "" }, input, results);
  const list = whenChanged((query, _source) => {
    const found = query ? tapeRows(store, "forward", query) : undefined;
    const exact = (row) => Number(row.cells[1].toLowerCase() === query);
    const rows = found?.rows.toSorted((a, b) => exact(b) - exact(a)).slice(0, MOST_MATCHES) ?? [];
    best = rows[0]?.node ?? null;
    const shown = rows.map((row) => ({ ...row, cells: [1, 2, 4, 5].map((column) => row.cells[column]) }));
    fill(
      results,
      rows.length > 0 && tableBlock(store, { head: ["Name", "Op", "Shape", "Value"], rows: shown }),
      found && html("p", { class: "mg-faint" }, `${formatCount(found.total)} found`),
    );
  });
  store.views.push(() => {
    const query = input.value.trim().toLowerCase();
    const found = query ? tapeRows(store, "forward", query) : undefined;
    list(query, found?.source);
    if (!entered || (query && (!found || found.partial))) return;
    entered = false;
    if (best === null) return;
    queueMicrotask(() => {
      store.reveal(best);
      close();
    });
  });
  const toggle = () => {
    if (!element.hidden) return close();
    element.hidden = false;
    input.focus({ preventScroll: true });
  };
  return { element, toggle };
}

export function breadcrumbs(store) {
  const element = html("nav", { class: "mg-crumbs", "aria-label": "Opened boxes" });
  let turns = [];
  const build = whenChanged((_shape, depth) => {
    const { crumbs } = store.level;
    turns = [];
    const parts = crumbs.map((crumb, at) => {
      const last = at === crumbs.length - 1;
      const go = () => store.set({ level: store.level.crumbs[at].key, detail: null });
      const title = depth && at === 0 ? "body" : crumb.title;
      const link = last ? html("b", {}, title) : button(title, go, { class: "mg-link" });
      if (crumb.loop) turns.push(turnPicker(store, at));
      return [at > 0 && html("span", { class: "mg-faint" }, "›"), link, crumb.loop && turns.at(-1).element];
    });
    const leave = button("‹ back to the run", () => store.kernel.send({ leave: true }), { class: "mg-link" });
    fill(element, depth > 0 && [leave, html("span", { class: "mg-faint" }, "›")], parts);
    element.hidden = crumbs.length === 1 && !depth;
  });
  const waiting = html("span", { class: "mg-faint" });
  store.views.push(() => {
    const { crumbs } = store.level;
    build(String(crumbs.map((crumb) => crumb.loop ?? crumb.key)), store.answers.timeline?.depth ?? 0);
    for (const turn of turns) turn.update();
    const late = crumbs.at(-1).key !== store.state.level;
    setText(waiting, late ? store.excuse(`level:${store.state.level}`) : "");
    if (waiting.parentNode !== element) element.append(waiting);
    element.hidden = crumbs.length === 1 && !store.answers.timeline?.depth && !late;
  });
  return element;
}

function turnPicker(store, at) {
  const go = (turn) => {
    const { key, loop, turns } = store.level.crumbs[at];
    const below = store.level.crumbs.at(-1).key.slice(key.length);
    store.set({ level: `${loop}.${Math.min(Math.max(turn, 0), turns - 1)}${below}`, detail: null });
  };
  const slider = html("input", {
    type: "range",
    "aria-label": "Turn of the loop",
    oninput: () => go(slider.valueAsNumber),
  });
  const text = html("span");
  const element = html(
    "span",
    { class: "mg-turn" },
    iconButton("previous", "Previous turn", () => go(store.level.crumbs[at].turn - 1)),
    slider,
    iconButton("next", "Next turn", () => go(store.level.crumbs[at].turn + 1)),
    text,
  );
  const update = () => {
    const { turn, turns, key } = store.level.crumbs[at];
    slider.max = turns - 1;
    if (`${store.state.level}.`.startsWith(`${key}.`)) slider.value = turn;
    setText(text, `turn ${formatCount(turn + 1)} of ${formatCount(turns)}`);
  };
  return { element, update };
}
