// jest. Each export is given one of jest's modules, just loaded: the leader loads the settings and
// the runner, and whichever process runs a file loads the framework.
"use strict";

const canaries = require("./canaries.cjs");
const journal = require("./journal.cjs");
const plan = require("./plan.cjs");
const { pathOf, textOf } = require("./traces.cjs");

const OUTCOMES = { passed: "passed", failed: "failed", todo: "xfail" };

/** Every test runs, and snapshots are compared, never written. */
function config({ exports }) {
  const { readConfigs } = exports;
  const settled = (read) => {
    const forced = {
      bail: 0,
      onlyFailures: false,
      updateSnapshot: "none",
      watch: false,
      watchAll: false,
    };
    const quick = plan.partial && { collectCoverage: false, passWithNoTests: true };
    return { ...read, globalConfig: Object.freeze({ ...read.globalConfig, ...forced, ...quick }) };
  };
  exports.readConfigs = (...args) => {
    const ours = journal.open("jest");
    const read = readConfigs(...args);
    if (!ours) return read;
    return read.then ? read.then(settled) : settled(read);
  };
}

function runner({ exports }) {
  const { prototype } = exports.default ?? exports;
  const { runTests } = prototype;
  prototype.runTests = function (files, ...rest) {
    if (!journal.open("jest")) return runTests.call(this, files, ...rest);
    const chosen = files.filter(({ path }) => plan.wants(pathOf(path)));
    for (const { path } of chosen) journal.expect(pathOf(path));
    this.on?.("test-file-failure", ([{ path }, error]) => giveUp(pathOf(path), error));
    return runTests.call(this, chosen, ...rest);
  };
}

function framework(module) {
  const [owner, key] = module.exports.default ? [module.exports, "default"] : [module, "exports"];
  const run = owner[key];
  owner[key] = async (...args) => {
    if (!journal.open("jest")) return run(...args);
    const [, , environment, , file] = args;
    const path = pathOf(file);
    journal.deactivate();
    journal.deactivate(environment.global.process.env);
    journal.enter(path);
    try {
      if (plan.doom(path)) await plan.doomed(path)();
      const raised = listen(environment, path);
      const result = await run(...args);
      record(path, result, raised);
      journal.leave();
      return result;
    } catch (error) {
      giveUp(path, error);
      throw error;
    }
  };
}

function giveUp(path, error) {
  // jest opens a syntax error with a page of general advice.
  journal.unloadable(
    path,
    textOf(error).replace(/^[^]*Jest encountered an unexpected token[^]*?Details:/, ""),
  );
  journal.leave(path);
}

/** Follow jest-circus through one file. Returns the ids of the tests that raised an error. */
function listen(environment, path) {
  const { global, handleTestEvent } = environment;
  const ids = new Map();
  const raised = new Set();
  const counts = new Map();
  let restore;
  environment.handleTestEvent = async (event, state) => {
    await handleTestEvent?.call(environment, event, state);
    const id = ids.get(event.test);
    if (event.name === "run_start") {
      await checkIt(global, state);
      restore = arrange(state.rootDescribeBlock, [path], ids, plan.namer());
      plan.disguise(global.process);
    } else if (event.name === "run_finish") {
      restore();
      canaries.checkAssert();
      if (global.expect?.extend) canaries.checkExpect(global.expect);
    } else if (event.name === "test_start" && id && plan.wants(id)) {
      if (plan.twice) recount(global, counts, id);
      raised.delete(id); // it may be a retry
      journal.start(id);
    } else if (event.name === "test_fn_failure") {
      raised.add(id);
    } else if (["test_done", "test_skip", "test_todo"].includes(event.name)) {
      journal.stop(id);
    }
  };
  return raised;
}

function checkIt(global, state) {
  const { children } = state.rootDescribeBlock;
  const { length } = children;
  return canaries.checkIt((body) => {
    state.hasStarted = false;
    try {
      global.it("canary", body);
      return children[length]?.fn ?? (() => {});
    } finally {
      state.hasStarted = true;
      children.length = length;
    }
  });
}

/** Name a block's tests and apply the plan. Returns what undoes that: results go by order. */
function arrange(block, names, ids, name) {
  const declared = block.children ?? [];
  const undo = [() => (block.children = declared)];
  block.children = declared.flatMap((child) => {
    if (child.children) {
      undo.push(arrange(child, [...names, child.name], ids, name));
      return child;
    }
    const id = name(...names, child.name);
    ids.set(child, id);
    child.fn = plan.doomed(id) ?? child.fn;
    if (!plan.wants(id)) child.mode = "skip";
    if (!plan.twice || !plan.wants(id) || child.concurrent) return child;
    const twin = { ...child, errors: [] };
    ids.set(twin, id);
    undo.push(() => child.errors.push(...twin.errors));
    return [child, twin];
  });
  if (plan.backwards) block.children.reverse();
  return () => undo.forEach((step) => step());
}

/** Snapshots are numbered as they are met, so a twin must count from where its original did. */
function recount(global, counts, id) {
  const { snapshotState } = global[Symbol.for("$$jest-matchers-object")]?.state ?? {};
  if (!snapshotState) return;
  if (counts.has(id)) snapshotState._counters = counts.get(id);
  else counts.set(id, new Map(snapshotState._counters));
}

function record(path, { testResults, testExecError }, raised) {
  const name = plan.namer();
  const ids = [];
  for (const { ancestorTitles, title, status, failureMessages, duration } of testResults) {
    const id = name(path, ...ancestorTitles, title);
    if (!plan.wants(id)) continue;
    ids.push(id);
    if (status === "passed" && raised.has(id)) {
      journal.problem(`${id} raised an error, yet was reported as passed.`);
    }
    const error = status === "failed" ? failureMessages.join("\n") : undefined;
    journal.finish(id, OUTCOMES[status] ?? "skipped", error, { seconds: duration / 1000 });
  }
  if (!testResults.length) {
    journal.unloadable(path, textOf(testExecError ?? "The file declares no test."));
  } else if (testExecError) journal.blame(ids, textOf(testExecError));
}

module.exports = { config, runner, framework };
