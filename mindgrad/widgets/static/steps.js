// The step bar, and the strip that spells out the selected node's arithmetic.

import { button, fill, html, iconButton, setAttribute, setText, whenChanged } from "./dom.js";
import { formatCount } from "./numbers.js";

const PLAY_MILLISECONDS = 900;

export function stepBar(store) {
  let timer = null;
  const playing = (on) => {
    clearInterval(timer);
    timer = on ? setInterval(advance, PLAY_MILLISECONDS) : null;
    const [shown, hidden] = on ? [pause, play] : [play, pause];
    const focused = hidden.matches(":focus");
    shown.hidden = false;
    if (focused) shown.focus({ preventScroll: true });
    hidden.hidden = true;
  };
  const advance = () => {
    store.stepBy(1);
    if (store.state.step === null || !element.isConnected) playing(false);
  };
  const stopped = (action) => () => {
    playing(false);
    action();
  };
  const play = iconButton("play", "Play", () => {
    playing(true);
    advance();
  });
  const pause = iconButton("pause", "Pause", () => playing(false));
  pause.hidden = true;
  const slider = html("input", {
    type: "range",
    "aria-label": "Step",
    oninput: stopped(() => store.goToStep(slider.valueAsNumber)),
  });
  const place = html("span", { class: "mg-place" });
  const element = html(
    "div",
    { class: "mg-steps" },
    iconButton(
      "first",
      "To the start",
      stopped(() => store.goToStep(0)),
    ),
    iconButton(
      "previous",
      "Step back",
      stopped(() => store.stepBy(-1)),
    ),
    play,
    pause,
    iconButton(
      "next",
      "Step on",
      stopped(() => store.stepBy(1)),
    ),
    iconButton(
      "last",
      "To the end",
      stopped(() => store.goToStep(null)),
    ),
    slider,
    place,
  );
  store.views.push(() => {
    const { forward, total } = store.run.steps;
    const { step } = store.state;
    slider.max = total + 1;
    slider.value = step ?? total + 1;
    slider.style.setProperty("--mg-turn", `${(100 * (forward + (total > forward ? 0.5 : 1))) / (total + 1)}%`);
    const [phase, done, of] =
      step > forward ? ["backward", step - forward, total - forward] : ["forward", step, forward];
    const text = step === null ? "all steps" : step ? `${phase} ${formatCount(done)} of ${formatCount(of)}` : "start";
    setText(place, text);
    setAttribute(place, "data-phase", step ? phase : null);
    setAttribute(slider, "aria-valuetext", text);
  });
  return element;
}

export function explanation(store) {
  const element = html("div", { class: "mg-explain", "data-view": "explanation", "aria-live": "polite" });
  const build = whenChanged((card, focus, phase, rules, hidden) => {
    if (!focus)
      return fill(
        element,
        store.state.selected === null ? legend(store) : store.excuse(`card:${store.state.selected}`),
      );
    const forward = focus.forward ?? [];
    const [total, backward] = hidden ? [[], []] : [focus.total ?? [], focus.backward ?? []];
    const shown = { forward: [forward, []], seed: [[], total], rule: [[], [...total, ...backward]], grad: [[], total] };
    const [values, gradients] = shown[phase] ?? [forward, [...total, ...backward]];
    const toggle = () => store.set({ ruleShown: !store.state.ruleShown });
    fill(
      element,
      html(
        "div",
        { class: "mg-explain-head" },
        html("b", {}, focus.label),
        html("span", { class: "mg-faint" }, [focus.layout, ...(focus.tags ?? [])].filter(Boolean).join(" · ")),
        focus.hasRules &&
          button("rule's source", toggle, { class: "mg-link", "aria-expanded": String(Boolean(rules)) }),
        focus.source && sourceLine(focus.source),
      ),
      html(
        "div",
        { class: "mg-equations" },
        values.map((parts) => equation(parts, "value")),
        gradients.map((parts) => equation(parts, "gradient")),
        card !== focus && !hidden && equation(card.forward[0], card.gradient ? "gradient" : "value", "this bprop node"),
      ),
      focus.error && html("p", { class: "mg-danger" }, focus.error),
      focus.why && !hidden && phase !== "forward" && html("p", { class: "mg-why" }, focus.why),
      rules &&
        html(
          "pre",
          {},
          rules.map(([input, text]) => `${input}: ${text}`).join("\n") ||
            "Its rule is made by the engine from your code.",
        ),
    );
  });
  store.views.push(() => {
    const { selected, step, ruleShown, concealed } = store.state;
    const { focus } = store;
    const now = step ? store.get(`step:${step}`) : undefined;
    const rules = ruleShown && focus?.hasRules ? store.get(`rules:${focus.id}`) : undefined;
    const ahead = step !== null && !(step >= focus?.sums?.at(-1)[0]);
    const phase = now?.node === selected ? now.phase : ahead ? "forward" : undefined;
    build(store.card(selected), focus, phase, rules, concealed.length > 0, selected, store.run.backward);
  });
  return element;
}

function legend(store) {
  return html(
    "div",
    { class: "mg-legend" },
    html("span", {}, "Click a node to see its arithmetic, or step through the run."),
    html(
      "span",
      {},
      html("span", { class: "mg-value" }, "value"),
      store.run.backward && html("span", { class: "mg-gradient" }, "∇ gradient"),
      store.run.backward && html("span", { class: "mg-slot-key" }, "slot"),
      html("span", {}, "± root mean square"),
    ),
  );
}

function sourceLine({ place, parts: [before, span, after] }) {
  const code = html("code", {}, before, span && html("mark", {}, span), after);
  return html("span", { class: "mg-source" }, html("span", { class: "mg-faint" }, place), code);
}

function equation([left, relation, symbols, numbers, result, note], role, remark = note) {
  const terms = [symbols, numbers].filter(Boolean).map((term) => [html("span", { class: "mg-term" }, term), " = "]);
  return [
    html("span", { class: `mg-left mg-${role}` }, left),
    html(
      "span",
      {},
      ` ${relation} `,
      terms,
      html("b", { class: `mg-${role}` }, result),
      remark && [" ", html("span", { class: "mg-remark" }, remark)],
    ),
  ];
}
