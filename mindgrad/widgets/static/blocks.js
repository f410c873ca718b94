// Draws the blocks that reports are made of.

import { chart } from "./chart.js";
import { button, html, pressable } from "./dom.js";

export function tableBlock(store, { head, rows }) {
  const row = ({ node, cells, tone, lights }) => {
    const action = lights
      ? () => store.set({ path: store.state.path === lights ? null : lights })
      : () => store.reveal(node);
    const live = lights || node !== null ? { tabindex: 0, "data-node": node, ...pressable(action) } : {};
    const element = html(
      "tr",
      { class: tone ? `mg-tone-${tone}` : null, ...live },
      cells.map((cell) => html("td", {}, cell)),
    );
    return Object.assign(element, { lights });
  };
  const titles = head.map((title) => html(title ? "th" : "td", { scope: title ? "col" : null }, title));
  const table = html(
    "table",
    { role: "grid" },
    html("thead", {}, html("tr", {}, titles)),
    html("tbody", {}, rows.map(row)),
  );
  return html("div", { class: "mg-table", tabindex: 0 }, table);
}

function chainBlock(store, { links }) {
  const link = ({ node, text }) =>
    node === null ? text : button(text, () => store.reveal(node), { "data-node": node });
  return html(
    "div",
    { class: "mg-chain" },
    links.map((one, at) => [at > 0 && html("span", { class: "mg-faint" }, "→"), link(one)]),
  );
}

const BLOCKS = {
  text: (_, { text, tone }) =>
    html("p", { class: tone ? `mg-tone-${tone}` : null }, tone === "cure" && html("b", {}, "Cure. "), text),
  heading: (_, { text }) => html("p", { class: "mg-tone-bad" }, html("b", {}, text)),
  table: tableBlock,
  chain: chainBlock,
  plot: (store, plot) => chart(plot, (node) => store.reveal(node)),
};

export const blocksOf = (store, report) => report.blocks.map((block) => BLOCKS[block.kind](store, block));

export const badge = (status) => html("span", { class: `mg-badge mg-is-${status}` }, status);

export const aside = (text) => html("p", { class: "mg-faint" }, text);
