// What is selected, and the answers that have arrived. Every view reads from here and redraws when it changes.

export const ROOT_LEVEL = "0";
const PATIENCE_MS = 150;

/** The state that is a trait of the widget, by its name here. */
export const TRAITS = {
  selected: "selected",
  step: "step",
  index: "index",
  panel: "panel",
  concealed: "concealed",
  changes: "_changes",
};

const placeInRun = () => ({ level: ROOT_LEVEL, detail: null, slice: 0, element: 0, path: null });

export const initialState = () => ({
  selected: null,
  step: null,
  index: -1,
  panel: "",
  concealed: [],
  changes: [],
  optimized: false,
  colour: "",
  ruleShown: false,
  ...placeInRun(),
});

export class Store {
  /** `kernel` has `send(message)`, `save(changes)` and `gone`; an offline page has none. */
  constructor(kernel, state = initialState()) {
    this.kernel = kernel;
    this.state = state;
    this.answers = {};
    this.stale = {}; // from the run before, shown until this run's arrive so that nothing flickers
    this.revision = null;
    this.asked = new Set();
    this.watched = new Set();
    this.lastWatched = "";
    this.views = [];
    this.following = null; // "step" or "node": the view should move there once it is known where that is
    this.scheduled = false;
    this.lateAnswer = null;
  }

  /** Starts a new revision. */
  open({ revision, answers }) {
    const structure = answers.run.structure;
    const same = this.state.structure === structure;
    this.stale = same ? { ...this.stale, ...this.answers } : {};
    this.answers = answers;
    this.revision = revision;
    this.asked.clear();
    if (!same) {
      this.lastWatched = "";
      Object.assign(this.state, placeInRun(), { structure });
      this.following = this.state.step === null ? "node" : "step";
    }
    if (answers.run.focus !== null) this.reveal(answers.run.focus);
    this.redraw();
  }

  add({ revision, answers }) {
    if (revision !== this.revision) return;
    Object.assign(this.answers, answers);
    this.redraw();
  }

  /** The answer to `key`. If it is missing it is asked for, and the views are redrawn when it comes. */
  get(key) {
    this.watched.add(key);
    const answer = key in this.answers ? this.answers[key] : this.stale[key];
    return answer?.fault ? undefined : answer;
  }

  /** What to show in place of an answer that `get` did not have. */
  excuse(key) {
    if (this.answers[key]?.fault) return `This could not be worked out. ${this.answers[key].fault}`;
    if (this.kernel?.gone) return "The kernel has gone. Run the cell again for this.";
    return this.kernel
      ? "Waiting for the kernel…"
      : "This is not in the saved page. Open the run in a notebook for it.";
  }

  card(id) {
    return id === null || id === undefined ? undefined : this.get(`card:${id}`);
  }

  get run() {
    return this.answers.run;
  }

  get level() {
    // While a level is on its way, the one before it stays on screen.
    const wanted = this.get(`level:${this.state.level}`);
    if (wanted) this.shownLevel = this.state.level;
    return wanted ?? this.answers[`level:${this.shownLevel}`] ?? this.answers[`level:${ROOT_LEVEL}`];
  }

  /** The forward node that the selection is about: itself, or the one whose rule made it. */
  get focus() {
    const card = this.card(this.state.selected);
    return card?.origins ? this.card(card.origins.at(-1)) : card;
  }

  set(changes) {
    if ("selected" in changes && changes.selected !== this.state.selected) {
      Object.assign(this.state, { slice: 0, element: 0, path: null });
    }
    Object.assign(this.state, changes);
    const shared = Object.entries(changes).filter(([name]) => name in TRAITS);
    if (shared.length) this.kernel?.save(Object.fromEntries(shared.map(([name, value]) => [TRAITS[name], value])));
    this.redraw();
  }

  /** Asks for a what-if. Drawing now would hold its answer up by a frame, so that waits unless the answer is late. */
  change(changes) {
    this.state.changes = changes;
    this.kernel?.save({ [TRAITS.changes]: changes });
    clearTimeout(this.lateAnswer);
    this.lateAnswer = setTimeout(() => this.redraw(), PATIENCE_MS);
  }

  select(id) {
    this.following = null;
    this.set({ selected: id });
  }

  /** Selects a node, and opens the boxes that hide it. */
  reveal(id) {
    this.following = "node";
    this.set({ selected: id });
  }

  goToStep(step) {
    const within = step === null || step > this.run.steps.total ? null : Math.max(step, 0);
    this.following = "step";
    this.set({ step: within });
  }

  stepBy(change) {
    const { step } = this.state;
    this.goToStep(step === null ? (change > 0 ? 1 : this.run.steps.total) : step + change);
  }

  openBox(target) {
    const [kind, key] = target.split(":");
    if (kind === "level") this.set({ level: key, detail: null });
    else if (kind === "body") this.kernel?.send({ enter: Number(key) });
    else this.set({ detail: target });
  }

  follow() {
    if (this.following === "step") {
      const { step } = this.state;
      const found = step ? this.get(`step:${step}`) : { node: null };
      if (!found) return;
      this.following = "node";
      this.set({ selected: found.node, ...(step ? {} : { level: ROOT_LEVEL }) });
    }
    if (this.following !== "node") return;
    const card = this.card(this.state.selected);
    if (!card && this.state.selected !== null) return;
    this.following = null;
    const drawn = card && this.level.forward.boxes.some((box) => box.node === card.id && box.role === "input");
    if (card && !drawn && (this.kernel || `level:${card.home}` in this.answers)) this.state.level = card.home;
    const folded = card?.origins && !this.level.bprop.boxes.some((box) => box.node === card.id && !box.span);
    const inRule = folded && !card.members && card.op !== "slot";
    this.state.detail = inRule || (this.state.detail && card?.hasRules) ? `rule:${card.origins?.[0] ?? card.id}` : null;
    if (card?.origins) this.state.optimized = Boolean(card.members);
  }

  redraw() {
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => {
      try {
        if (!this.run) return;
        this.watched.clear();
        this.follow();
        for (const view of this.views) view();
        this.askForMissing();
      } finally {
        this.scheduled = false;
      }
    });
  }

  askForMissing() {
    const ask = [...this.watched].filter((key) => !(key in this.answers) && !this.asked.has(key));
    // The kernel sends what is being watched along with each new run. Cards come with the scenes that show them.
    const chosen = `card:${this.state.selected}`;
    const watching = [...this.watched].filter((key) => key === chosen || !key.startsWith("card:"));
    if (!ask.length && String(watching) === this.lastWatched) return;
    this.lastWatched = String(watching);
    for (const key of ask) this.asked.add(key);
    this.kernel?.send({ ask, watching, revision: this.revision, structure: this.state.structure });
  }
}
