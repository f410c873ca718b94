// What if x were different? The controls only list changes; the kernel replays both tapes with them.

import { aside } from "./blocks.js";
import { chart } from "./chart.js";
import { button, fill, html, iconButton, setText, whenChanged } from "./dom.js";
import { indexText } from "./inspector.js";
import { formatNumber } from "./numbers.js";

const SLIDER_STEPS = 400;

export function whatIfPanel(store) {
  const subject = () => ({ node: store.focus.id, label: store.focus.name ?? store.focus.label });
  const isSame = (a, b) => ["node", "of", "action", "element"].every((key) => a[key] === b[key]);
  const apply = (change) => store.change([...store.state.changes.filter((one) => !isSame(one, change)), change]);
  let shape = [];
  const move = (amount) => {
    const { element } = store.state;
    const where = indexText(element, shape);
    if (Number.isFinite(amount)) apply({ ...subject(), of: "value", action: "set", element, where, amount });
  };

  const name = html("b");
  const slider = html("input", { type: "range", "aria-label": "Value", oninput: () => move(slider.valueAsNumber) });
  const exact = html("input", {
    type: "number",
    step: "any",
    "aria-label": "Exact value",
    onchange: () => move(exact.valueAsNumber),
  });
  const element = html("input", { type: "number", min: 0, "aria-label": "Element, counted in row order" });
  element.onchange = () =>
    store.set({ element: Math.min(Math.max(Math.round(element.valueAsNumber || 0), 0), Number(element.max)) });
  const elementRow = html("label", { class: "mg-row" }, html("span", { class: "mg-faint" }, "Element number"), element);
  const readout = html("p", { "data-readout": "" });
  const actions = (of, title) => {
    const amount = html("input", { type: "number", step: "any", value: 0.5, "aria-label": `Amount for the ${title}` });
    const act = (action) => () =>
      Number.isFinite(amount.valueAsNumber) && apply({ ...subject(), of, action, amount: amount.valueAsNumber });
    return html(
      "div",
      { class: "mg-row", "data-changes": of },
      html("span", { class: `mg-label mg-${title}` }, title),
      button("zero", act("zero")),
      button("scale by", act("scale")),
      button("clip to ±", act("clip")),
      amount,
    );
  };
  const [gradientActions, plot, list, note] = [
    actions("grad", "gradient"),
    html("div"),
    html("div", { class: "mg-row" }),
    aside(""),
  ];
  const controls = html(
    "div",
    { class: "mg-stacked mg-controls" },
    html("div", { class: "mg-row" }, name, slider, exact),
    elementRow,
    readout,
    actions("value", "value"),
    gradientActions,
  );
  const body = html("div", { class: "mg-sides" }, controls, plot);

  const draw = whenChanged((curve, point) => fill(plot, curve && chart(curve, null, { tangent: point })));
  const showChanges = whenChanged((changes) => {
    const chip = (change) => {
      const remove = () => store.set({ changes: changes.filter((one) => one !== change) });
      return html(
        "span",
        { class: "mg-chip" },
        describeChange(change),
        iconButton("close", "Undo this change", remove),
      );
    };
    fill(list, changes.map(chip), changes.length > 0 && button("reset", () => store.set({ changes: [] })));
  });

  const update = () => {
    const { focus, state } = store;
    const which = `${focus?.id}:${state.element}`;
    const point = focus && store.kernel ? store.get(`point:${which}`) : undefined;
    const curve = point && store.get(`sweep:${which}`);
    showChanges(state.changes);
    body.hidden = !point;
    setText(note, whatIfNote(store, point, `point:${which}`));
    if (!point) return;
    shape = point.shape;
    const size = shape.reduce((product, length) => product * length, 1);
    const label = `${subject().label}${indexText(state.element, shape)}`;
    setText(name, label);
    elementRow.hidden = size === 1;
    Object.assign(element, { max: size - 1, value: state.element });
    gradientActions.hidden = point.slope === null;
    if (curve) {
      const [min, max] = [curve.series[0].xs[0], curve.series[0].xs.at(-1)];
      Object.assign(slider, { min, max, step: (max - min) / SLIDER_STEPS });
    }
    slider.disabled = !curve;
    const own = state.changes.find((one) =>
      isSame(one, { node: focus.id, of: "value", action: "set", element: state.element }),
    );
    slider.value = own?.amount ?? point.at;
    if (!exact.matches(":focus")) exact.value = Number(Number(point.at).toPrecision(4));
    const slope = point.slope !== null && html("b", { class: "mg-gradient" }, formatNumber(Number(point.slope)));
    fill(
      readout,
      "output ",
      html("b", { class: "mg-value" }, formatNumber(Number(point.output))),
      slope && [", slope ", slope],
    );
    draw(curve, point);
  };
  return { element: html("div", { class: "mg-stacked" }, body, list, note), update };
}

function whatIfNote(store, point, key) {
  if (!store.kernel) return "What-if replays the tapes, which needs a notebook with a running kernel.";
  if (!store.focus) return "Select an input, or any value on the way, to change it.";
  if (point === undefined) return store.excuse(key);
  if (point === null) return "Only a kept float value of a live run can be changed.";
  return "This follows the recorded branch: your code does not run again, and your variables stay as they are.";
}

function describeChange({ label, of, action, where, amount }) {
  const what = of === "grad" ? `∇${label}` : label;
  const size = formatNumber(amount);
  return {
    set: `${what}${where} = ${size}`,
    zero: `${what} = 0`,
    scale: `${what} × ${size}`,
    clip: `${what} within ±${size}`,
  }[action];
}
