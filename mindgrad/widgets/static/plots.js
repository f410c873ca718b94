// The entry point for plots that stand alone, such as those that follow `fit`.

import { chart } from "./chart.js";
import { fill, html } from "./dom.js";

export default {
  render({ model, el }) {
    const root = html("div", { class: "mg mg-report mg-panel", "data-mindgrad": "plots" });
    const draw = () =>
      fill(
        root,
        JSON.parse(model.get("_plots")).map((plot) => chart(plot, () => {})),
      );
    model.on("change:_plots", draw);
    draw();
    el.append(root);
    return () => model.off("change:_plots", draw);
  },
};
