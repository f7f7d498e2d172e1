// The page of one run. It is built once, and then given only what is new.

class RunView {
  constructor(first) {
    this.run = first.run;
    this.rivals = first.rivals;
    this.events = [];
    this.turns = [];
    this.asked = new Map();
    this.status = statusCard(this);
    this.diagram = stateDiagram(first.diagram);
    const agent = this.run.kind === "agent";
    const panels = {
      Activity: eventsPanel(this, false),
      ...(agent && { Diff: diffPanel(this), Tests: testsPanel(this) }),
      ...(agent && !this.run.agent && { Decisions: decisionsPanel() }),
      Events: eventsPanel(this, true),
    };
    this.tabs = Object.entries(panels).map(([name, panel], index) => {
      const attributes = {
        role: "tab",
        "aria-keyshortcuts": index + 1,
        click: () => this.select(name),
      };
      return { name, panel, seen: 0, button: h("button", attributes, name) };
    });
    const parts = ["header", "div.meters", "div", "div", "div", "div"].map((name) => h(name));
    [this.header, this.meters, this.lanes, this.plan, this.tokens, this.panel] = parts;
    this.panel.role = "tabpanel";
    const tablist = h(
      "div.tabs",
      { role: "tablist" },
      this.tabs.map((tab) => tab.button),
    );
    this.element = h(
      "div.run",
      this.header,
      this.meters,
      h(
        "div.main",
        this.status.element,
        card("Time by state", this.lanes),
        h("section.card.log", tablist, this.panel),
      ),
      h("aside", this.plan, card("States", this.diagram.element), this.tokens),
      h("footer", "Keys: 1–", this.tabs.length, " tabs · j and k rows · Enter opens · / filter"),
    );
    this.update(first);
    this.select("Activity");
  }

  update({ run, events, now }) {
    const changed = events.length > 0 || run.live !== this.run.live;
    this.run = run;
    events.forEach((event) => this.add(event));
    const reveal = (seq) => this.select("Activity").reveal(seq);
    this.status.update(run);
    fill(this.meters, meters(run, now));
    if (changed || run.going) fill(this.lanes, timeline(this.events, run, now, reveal));
    if (!changed) return;
    document.title = `${run.standing} · ${run.title} · jevbox`;
    fill(this.header, runHeader(run, this.rivals));
    fill(this.plan, plan(run.plan));
    fill(
      this.tokens,
      this.turns.length > 0 && card("Tokens by turn", tokenChart(this.turns, reveal)),
    );
    this.diagram.update(run, events);
    if (this.tab) this.catchUp();
  }

  // The service says only where the patch changes. Here every event gets its own.
  add(event) {
    event.patch ??= this.events.at(-1)?.patch ?? 0;
    const { kind, data } = event;
    const question = data.name ?? ""; // a flow may have several open at once
    if (kind === "asked" || kind === "consulted") this.asked.set(question, (event.asked = event));
    if (kind === "replied" || kind === "judged" || kind === "metered") {
      event.asked = this.asked.get(question);
      event.tokens = [data.prompt_tokens, data.completion_tokens];
      event.turn = this.turns.push(event);
    }
    this.events.push(event);
  }

  select(name) {
    this.tab = this.tabs.find((tab) => tab.name === name);
    for (const tab of this.tabs) tab.button.ariaSelected = tab === this.tab;
    this.panel.replaceChildren(this.tab.panel.element);
    this.catchUp();
    return this.tab.panel;
  }

  catchUp() {
    this.tab.panel.update(this.events.slice(this.tab.seen));
    this.tab.seen = this.events.length;
  }

  showDiff(seq) {
    this.select("Diff").reveal(seq);
    this.tab.button.focus();
  }
}

function runHeader(run, rivals) {
  const about = [
    run.run_id,
    run.agent ? run.worker : run.model,
    run.attempt > 1 && `attempt ${run.attempt}`,
    date(run.created),
  ];
  return [
    h(
      "div.title",
      h(source.only ? "span.brand" : "a.brand", { href: !source.only && "#" }, "jevbox"),
      h("h1", run.title),
      pill(run.standing, run.tone),
      rivals > 0 &&
        h("a.aside", { href: `#compare=${run.run_id}` }, `Compare with ${count(rivals, "rival")}`),
      h("small", about.filter(Boolean).join(" · ")),
    ),
    run.goal && h("p.goal", { title: run.goal }, run.goal),
  ];
}
