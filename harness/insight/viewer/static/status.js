// Where the run is, why, and the controls that move it on.

function statusCard(view) {
  const why = h("div.why", { "aria-live": "polite" });
  const [output, controls, moves] = [h("pre.tail"), h("div"), h("div.moves")];
  const problem = h("p.bad", { role: "alert" });
  const element = h("section.card.status", why, output, controls, problem, moves);
  const drawn = {};

  function differs(part, ...values) {
    const before = drawn[part];
    drawn[part] = JSON.stringify(values);
    return drawn[part] !== before;
  }

  function button(name, label, verb, body = () => ({})) {
    async function click({ currentTarget }) {
      const group = currentTarget.closest("fieldset");
      group.disabled = true;
      fill(problem);
      try {
        await source.post(view.run.run_id, verb, body());
      } catch (error) {
        fill(problem, error.message);
      }
      group.disabled = false;
    }
    return h(`button.${name}`, { click }, label);
  }

  function approval({ id }) {
    const shown = `?action=${encodeURIComponent(id)}`; // so that it cannot answer a later question
    const reason = h("input", {
      placeholder: "Why not (told to the model)",
      "aria-label": "Reason",
    });
    const reject = button("", "Reject", `reject${shown}`, () => ({ reason: reason.value }));
    return [button("primary", "Approve", `approve${shown}`), reject, reason];
  }

  function sender(events) {
    const data = h("input", {
      placeholder: "The event's data, as JSON (optional)",
      "aria-label": "Data",
    });
    const body = (event) => () => ({ event, data: JSON.parse(data.value.trim() || "{}") });
    return [events.map((event) => button("", `Send ${event}`, "events", body(event))), data];
  }

  function update(run) {
    element.dataset.tone = run.tone;
    output.hidden = !run.printed;
    const lines = uncoloured(run.printed ?? "").trimEnd().split("\n");
    fill(output, lines.slice(-8).join("\n"));
    // Neither is redrawn without need, which would lose a selection or what is being typed.
    if (differs("words", run.why, run.moves)) {
      fill(
        why,
        run.why.map((sentence) => h("p", sentence)),
      );
      fill(moves, nextMoves(run));
    }
    if (differs("controls", run.approval, run.accepts, run.can_cancel)) {
      const buttons = [
        run.approval && approval(run.approval.action),
        run.accepts.length > 0 && sender(run.accepts),
        run.can_cancel && button("cancel", "Cancel run", "cancel"),
      ].filter(Boolean);
      fill(
        controls,
        run.approval && actionArguments(run.approval.action),
        source.post && buttons.length > 0 && h("fieldset", buttons),
      );
    }
  }
  return { element, update };
}

const nextMoves = ({ moves }) => moves.length > 0 && [h("h4", "Next"), h("ul", moves.map(withCode))];

const withCode = (sentence) =>
  h(
    "li",
    sentence.split("`").map((part, index) => (index % 2 ? h("code", part) : part)),
  );

const workingTime = (run, now) => run.usage.seconds + (run.on_the_clock ? now - run.at : 0);

function meters(run, now) {
  const { usage, budget = {} } = run;
  return [
    run.going && meter(`In ${run.state}`, Math.max(0, now - run.since), run.deadline, duration),
    usage && [
      meter("Turns", run.turns ?? usage.turns, budget.turns, number),
      meter("Tokens", usage.tokens, budget.tokens, number),
      meter("Cost", usage.cost, budget.cost, dollars),
      meter("Working time", workingTime(run, now), budget.seconds, duration),
    ],
  ];
}

function plan(steps) {
  const step = ({ name, status }) => h(`li.${status}`, h("span", name), h("small", status));
  return steps?.length > 0 && card("Plan", h("ol.plan", steps.map(step)));
}
