// One event as a row, and what the row shows when it is opened.

function eventRow(view, event, label) {
  const summary = [
    h("span.seq", event.seq),
    h("span.at", duration(event.at - view.run.created)),
    h(`span.label.${event.tone ?? ""}`, label),
    h("span.line", event.line),
  ];
  const row = fold("details.row", summary, () => eventBody(view, event));
  row.dataset.kind = event.kind;
  return row;
}

async function eventBody(view, event) {
  const shown = BODIES[event.kind]?.(event.data, view, event);
  const raw = fold(
    "details.part",
    "The event as it is stored",
    () => h("pre", pretty(event.data)),
    !shown,
  );
  const { asked } = event;
  const diff = () => view.showDiff(event.seq);
  return [
    shown,
    asked && fold("details.part", "The exact prompt", () => promptOf(view, asked), asked === event),
    raw,
    view.run.kind === "agent" && h("button.link", { click: diff }, "Show the diff at this event"),
  ];
}

async function promptOf(view, event) {
  const { messages, tools, schema } = event.data;
  if (schema) return [messages.map(message), block("the answer's schema", schema)];
  const texts = await source.texts(view.run.run_id, event.seq);
  return [
    messages.map((id) => message(texts[id])),
    tools &&
      fold("details.part", count(texts[tools].length, "tool"), () =>
        h("pre", pretty(texts[tools])),
      ),
  ];
}

function message({ role = "assistant", content, tool_calls: calls, tool_call_id: id, ...rest }) {
  const others = Object.entries(rest).filter(([, value]) => value != null);
  return [
    block(id ? `${role}, answering ${id}` : role, content),
    (calls ?? []).map((call) =>
      block(`${role} calls ${call.function.name}`, call.function.arguments),
    ),
    others.map(([name, value]) => block(name, value)),
  ];
}

const facts = (pairs) =>
  h(
    "dl",
    Object.entries(pairs)
      .filter(([, value]) => value != null && value !== "")
      .map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

const actionArguments = ({ args }) =>
  Object.entries(args).map(([name, value]) => block(name, pretty(value)));

const failures = ({ failures, output }) => [
  failures.slice(0, 50).map((failure) => block(failure.id, failure.trace || failure.message)),
  block("output", output),
];

const decision = ({ reason, confidence, rejected, step }) =>
  facts({
    because: reason,
    confidence,
    step,
    rejected: rejected.length
      ? h(
          "ul",
          rejected.map((option) => h("li", option)),
        )
      : null,
  });

const findingText = ({ path, line, reason }) => `${path}:${line}: ${reason}`;

const usageOf = (data) =>
  facts({
    model: data.model,
    tokens: `${number(data.prompt_tokens)} prompt, ${number(data.completion_tokens)} reply`,
    cached: data.cached_tokens ? `${number(data.cached_tokens)} of the prompt's` : null,
    counted: data.estimated ? "by estimate, as the server gave no count" : null,
    took: duration(data.seconds),
    cost: price(data.cost),
    "cut off": data.cut_off ? "at the token limit" : null,
  });

const BODIES = {
  acted: (data) => [
    facts({
      rule: data.rule,
      "exit code": data.exit_code,
      took: data.seconds ? duration(data.seconds) : null,
      step: data.step,
      "asked for by": data.action.automatic ? "the harness" : null,
    }),
    actionArguments(data.action),
    block("output", uncoloured(data.output)),
  ],
  hooked: (data) => [facts({ rule: data.rule, why: data.problem }), actionArguments(data.action)],
  connected: (data) => facts({ address: data.address, why: data.reason }),
  approval_asked: (data) => [
    facts({ why: data.reason, rule: data.rule }),
    actionArguments(data.action),
  ],
  replied: (data) => [usageOf(data), message(data.message)],
  metered: usageOf,
  asked: () => [],
  consulted: () => [],
  judged: (data) => [
    facts({ role: data.role, problem: data.problem, took: duration(data.seconds) }),
    block("the reply", data.reply),
  ],
  action_ended: ({ result }) => {
    const fields = Object.entries(result).map(([name, value]) => [name, pretty(value ?? "")]);
    const long = fields.filter(([, text]) => text.includes("\n"));
    const short = fields.filter((field) => !long.includes(field));
    return [facts(Object.fromEntries(short)), long.map((field) => block(...field))];
  },
  flow_started: (data) => block("input", data.input),
  tested: ({ report, reasons, findings }) => [
    facts({ command: report.command, took: duration(report.seconds), because: reasons.join(" ") }),
    findings.length > 0 &&
      block("findings", findings.map(findingText).join("\n")),
    failures(report),
  ],
  decided: decision,
  briefed: (data) => block("told to the model", data.text),
  noted: (data) => block("told to the model", data.text),
  printed: (data) => block("output so far", uncoloured(data.tail)),
};
