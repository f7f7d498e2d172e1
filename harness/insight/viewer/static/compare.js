// Runs side by side, one column each. On a narrow screen, one under another.

class CompareView {
  constructor() {
    this.columns = new Map();
    this.header = h("header");
    this.grid = h("div.columns");
    this.element = h("div", this.header, this.grid);
  }

  update({ runs, now }) {
    const ids = runs.map((run) => run.run_id);
    if (ids.join() !== [...this.columns.keys()].join()) {
      this.columns = new Map(ids.map((id) => [id, this.columns.get(id) ?? runColumn()]));
      fill(
        this.grid,
        [...this.columns.values()].map((column) => column.element),
      );
      const shared = (key) => runs.every((run) => run[key] === runs[0][key]) && runs[0][key];
      const [title, goal] = [shared("title") || count(runs.length, "run"), shared("goal")];
      document.title = `${title} · side by side · jevbox`;
      fill(
        this.header,
        h("div.title", h("a.brand", { href: "#" }, "jevbox"), h("h1", title), pill("side by side")),
        goal && h("p.goal", { title: goal }, goal),
      );
    }
    for (const run of runs) this.columns.get(run.run_id).update(run, now);
  }
}

function runColumn() {
  const parts = ["div.title", "div.figures", "div.why", "div", "div"].map((name) => h(name));
  const [title, figures, verdict, findings, choice] = parts;
  const files = new LazyList(fileDiff, "No file is changed.", 20);
  const element = h("section.card.column", parts, h("div.patch", files.element));
  let [seen, shown] = [null, null];

  async function drawPatch(run) {
    const wanted = (shown = run.snapshot);
    try {
      const patch = wanted ? await source.patch(run.run_id, run.seq) : "";
      if (shown === wanted) files.set(filesOf(patch));
    } catch (error) {
      shown = null;
      fill(files.set([]).rows, h("p.bad", error.message));
    }
  }

  function update(run, now) {
    const figure = (name, text) => h("div.meter", h("span.name", name), h("b", text));
    fill(
      figures,
      figure("Turns", number(run.usage.turns)),
      figure("Tokens", number(run.usage.tokens)),
      figure("Cost", price(run.usage.cost)),
      figure("Time", duration(workingTime(run, now))),
    );
    if (shown !== run.snapshot) drawPatch(run);
    // The rest is not redrawn without need, which would lose a selection.
    if (seen === `${run.seq} ${run.live}`) return;
    seen = `${run.seq} ${run.live}`;
    element.dataset.tone = run.tone;
    const link = h("a", { href: `#run=${run.run_id}` }, run.worker);
    fill(title, h("h3", link), pill(run.standing, run.tone), h("small", run.run_id));
    const found = run.findings.map(findingText);
    fill(
      verdict,
      run.why.filter((text) => !found.includes(text)).map((text) => h("p", text)),
    );
    const items = found.map((text) => h("li", text));
    fill(
      findings,
      facts({ Tests: run.tests ?? "not run", Findings: items.length ? h("ul", items) : "none" }),
    );
    fill(choice, h("div.moves", nextMoves(run)));
  }
  return { element, update };
}
