// The tabs. Each has an `element`, and an `update` that is called with new events while it shows.

function eventsPanel(view, everything) {
  const render = (event) => eventRow(view, event, everything ? event.kind : event.label);
  const list = new LazyList(render, "Nothing to show.");
  const search = h("input", {
    type: "search",
    placeholder: "Filter  ( / )",
    "aria-label": "Filter events",
    input: () => list.set(newestFirst(view.events)),
  });
  function newestFirst(events) {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = ({ kind, label, line }) =>
      words.every((word) => `${kind} ${label} ${line}`.toLowerCase().includes(word));
    return events.filter((event) => (everything || event.label) && matches(event)).reverse();
  }
  return {
    element: h("div", h("div.tools", search, h("small", "Newest first")), list.element),
    update: (events) => list.prepend(newestFirst(events)),
    reveal(seq) {
      search.value = "";
      list.set(newestFirst(view.events));
      const row = list.row(
        Math.max(
          0,
          list.items.findLastIndex((event) => event.seq >= seq),
        ),
      );
      if (!row) return;
      row.open = true;
      row.firstChild.focus();
    },
  };
}

function diffPanel(view) {
  const files = new LazyList(fileDiff, "No file is changed at this event.", 20);
  const caption = h("small");
  const slider = h("input", { type: "range", min: 1, "aria-label": "Event", input: () => draw() });
  let shown = null;
  async function draw() {
    const event = view.events[slider.value - 1];
    fill(caption, `After event ${event.seq} of ${view.events.length}`);
    if (shown === event.patch) return;
    const wanted = (shown = event.patch);
    try {
      const patch = wanted ? await source.patch(view.run.run_id, wanted) : "";
      if (shown === wanted) files.set(filesOf(patch));
    } catch (error) {
      shown = null;
      fill(files.set([]).rows, h("p.bad", error.message));
    }
  }
  function reveal(seq) {
    slider.max = view.events.length;
    slider.value = seq;
    draw();
  }
  const jump = (name, find) =>
    h("button", { click: () => reveal(find()?.seq ?? slider.value) }, name);
  const changes = () =>
    view.events.filter((event, index) => event.patch !== view.events[index - 1]?.patch);
  return {
    element: h(
      "div",
      h(
        "div.tools",
        jump("Previous change", () => changes().findLast((event) => event.seq < slider.value)),
        jump("Next change", () => changes().find((event) => event.seq > slider.value)),
        slider,
        caption,
      ),
      files.element,
    ),
    update: () =>
      reveal(!slider.max || slider.value === slider.max ? view.events.length : slider.value),
    reveal,
  };
}

const filesOf = (patch) => patch.split(/(?<=\n)(?=diff --git )/).filter(Boolean);

function fileDiff(text) {
  const all = text.replace(/\n$/, "").split("\n");
  const start = all.findIndex((line) => line.startsWith("@@"));
  const head = start < 0 ? all : all.slice(0, start);
  const names = head[0].slice("diff --git ".length);
  const name = names.slice((names.length + 1) / 2).replace("b/", "");
  const notes = head.filter((line) => /^(new|deleted|old) |^GIT binary/.test(line));
  let [before, after] = [0, 0];
  const lines = all.slice(head.length).map((line) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { "+": "added", "-": "removed", " ": "same" }[line[0]] ?? "hunk";
    const old = ["removed", "same"].includes(kind) && before++;
    return { line, kind, old, now: ["added", "same"].includes(kind) && after++ };
  });
  const tally = (kind) => lines.filter((line) => line.kind === kind).length;
  const render = ({ line, kind, old, now }) =>
    h(`div.code.${kind}`, h("span", old || ""), h("span", now || ""), h("code", line));
  const summary = [
    h("span.line", name),
    h("small", notes.join(", ")),
    h("span.good", `+${tally("added")}`),
    h("span.bad", `−${tally("removed")}`),
  ];
  return fold(
    "details.file",
    summary,
    () => new LazyList(render, "", 400).set(lines).element,
    true,
  );
}

function testsPanel(view) {
  const element = h("div");
  const tones = { passed: "good", failed: "bad", error: "bad" };
  const outcome = (name) => h(`span.label.${tones[name] ?? ""}`, name ?? "–");
  const row = (event, label) =>
    eventRow(view, { ...event, tone: event.data.passed ? "good" : "bad" }, label);
  function draw() {
    const runs = view.events.filter((event) => event.kind === "tested");
    const before = runs.findLast(({ data }) => data.purpose === "baseline");
    const after = runs.findLast(
      ({ data, seq }) => data.purpose !== "baseline" && seq > (before?.seq ?? 0),
    );
    const [was, is] = [before, after].map(
      (event) => new Map(Object.entries(event?.data.report.tests ?? {})),
    );
    const interest = (id) => 2 * (tones[is.get(id)] === "bad") + (was.get(id) !== is.get(id));
    const ids = [...new Set([...was.keys(), ...is.keys()])].sort(
      (a, b) => interest(b) - interest(a),
    );
    const render = (id) =>
      h("div.test", outcome(was.get(id)), outcome(is.get(id)), h("span.line", id));
    fill(
      element,
      h("div.rows", { "data-empty": "The tests have not been run." }, [
        before && row(before, "before"),
        after && row(after, "after"),
      ]),
      ids.length > 0 &&
        h("div.test.heading", h("span", "Before"), h("span", "After"), h("span", "Test")),
      ids.length > 0 && new LazyList(render).set(ids).element,
    );
  }
  const update = (events) =>
    (!element.firstChild || events.some(({ kind }) => kind === "tested")) && draw();
  return { element, update };
}

function decisionsPanel() {
  const render = ({ data }) => h("article.decision", h("h3", data.decision), decision(data));
  const list = new LazyList(render, "The model has recorded no decision.");
  const update = (events) =>
    list.prepend(events.filter(({ kind }) => kind === "decided").reverse());
  return { element: list.element, update };
}
