// The tabs under the panes, one for each question, and the panel that is open.

import { aside, blocksOf } from "./blocks.js";
import { button, fill, html, setAttribute, whenChanged } from "./dom.js";
import { inspectorPanel } from "./inspector.js";
import { tapePanel } from "./tape.js";
import { timelinePanel } from "./timeline.js";
import { whatIfPanel } from "./whatif.js";

export const PANELS = {
  tensor: { title: "Tensor", question: "What is in this tensor?", make: inspectorPanel },
  paths: { title: "Paths", question: "Where does this gradient come from?", make: reportPanel },
  whatif: { title: "What if", question: "What if this value were different?", make: whatIfPanel },
  problems: { title: "Problems", question: "Why is it NaN? Why is it zero?", make: reportPanel },
  flow: { title: "Flow", question: "Does the gradient vanish or explode?", make: reportPanel },
  check: { title: "Check", question: "Is each rule right?", make: reportPanel },
  runs: { title: "Runs", question: "Why was the graph rebuilt?", make: timelinePanel },
  cost: { title: "Cost", question: "What does backward cost?", make: reportPanel },
  tape: { title: "Tape", question: "What happens inside?", make: tapePanel },
};

/** The key of a panel's report, or null if there is nothing to ask yet. */
function reportKey(store, panel) {
  if (panel === "paths") return store.focus ? `paths:${store.focus.id}` : null;
  // A check calls the user's code, so it is made for the run on screen when asked, and not again for each new one.
  return panel === "check" && store.checked !== store.revision ? null : panel;
}

export function panelAnswer(store, panel = store.state.panel) {
  const key = reportKey(store, panel);
  const answer = key && store.get(key);
  // Other panels show the last run's report until this one's arrives, but an old verdict would mislead.
  return key === "check" && !(key in store.answers) ? undefined : answer;
}

function reportPanel(store, panel) {
  const element = html("div", { class: "mg-report" });
  const check = () => {
    store.checked = store.revision;
    store.redraw();
  };
  if (panel === "check") store.checked = store.revision;
  const show = whenChanged((report, key, excuse) => {
    if (report) fill(element, blocksOf(store, report));
    else if (key) fill(element, aside(excuse));
    else if (panel === "check") fill(element, html("p", {}, button("Check this run's rules", check)));
    else fill(element, aside("Select an input to see its paths to the output."));
  });
  const update = () => {
    const [report, key] = [panelAnswer(store, panel), reportKey(store, panel)];
    show(report, key, report ? "" : store.excuse(key));
  };
  return { element, update };
}

/** Shows the panel that `name()` gives, making it afresh when that changes. */
export function panelHost(store, name) {
  const element = html("div", { class: "mg-panel" });
  let panel = null;
  const open = whenChanged((key) => {
    panel = PANELS[key]?.make(store, key);
    element.hidden = !panel;
    setAttribute(element, "data-view", panel && key);
    fill(element, panel?.element);
  });
  const update = () => {
    open(name());
    panel?.update();
    for (const row of element.querySelectorAll("tr[tabindex]:not([data-run])")) {
      const lit = row.lights ? row.lights === store.state.path : row.dataset.node === String(store.state.selected);
      setAttribute(row, "aria-selected", String(lit));
    }
  };
  store.views.unshift(update); // before the graphs, which show what the open panel has found
  return element;
}

export function tabs(store, keys) {
  const buttons = keys.map((key) => {
    const { title, question } = PANELS[key];
    const toggle = () => store.set({ panel: store.state.panel === key ? "" : key, path: null });
    return button(title, toggle, { class: "mg-tab", title: question, "data-panel": key });
  });
  const element = html("div", { class: "mg-tabs", role: "group", "aria-label": "More views" }, buttons);
  store.views.push(() => {
    element.hidden = store.state.concealed.length > 0;
    for (const tab of buttons) setAttribute(tab, "aria-expanded", String(tab.dataset.panel === store.state.panel));
  });
  return element;
}
