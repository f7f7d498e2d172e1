// node:test. The results are taken in the process of each file, from node's own Test objects: so
// reporters are left alone, and `node file.test.js` is no different from `node --test`.
"use strict";

const { executionAsyncId } = require("async_hooks");
const { existsSync, readFileSync } = require("fs");
const { setImmediate } = require("timers");

const canaries = require("./canaries.cjs");
const journal = require("./journal.cjs");
const plan = require("./plan.cjs");
const { pathOf, stackHere } = require("./traces.cjs");

const SCRIPT = process.argv[1];
const ONE_PROCESS = process.execArgv.includes("--test"); // if it has tests, they are not isolated

const entries = new Map(); // Test: { id, tests under it, outcome, where it was skipped }
const collected = [];
const name = plan.namer();
let path, twinOf, stray, loadError, patched;

const isSuite = (test) => test.constructor.name === "Suite";
const isFile = (test) => test.constructor.name === "FileTest";
const isTodo = (test) => Boolean(test) && (test.isTodo || isTodo(test.parent));
/** As against a subtest, which a running test starts. */
const isDeclared = (test) => !test.parent.parent || isSuite(test.parent);
const causeOf = (error) =>
  error?.code === "ERR_TEST_FAILURE" ? (error.cause ?? error.message) : error;

/** Called near the end of the constructor of every Test: root, hook, file, suite or test. */
function constructed(test) {
  if (!journal.open("node")) return;
  if (!patched) patch((patched = Object.getPrototypeOf(test.root ?? test)));
  if (test.config?.updateSnapshots) test.config.updateSnapshots = false;
  if (!test.parent) return;
  if (isFile(test)) {
    if (path) return; // a test has started a runner of its own
    const file = pathOf(test.name);
    if (plan.wants(file)) journal.expect(file);
    else test.fn = () => {};
    return;
  }
  const file = ONE_PROCESS ? pathOf(test.entryFile ?? ".") : pathOf(SCRIPT ?? ".");
  if (!path) begin(file);
  const parent = entries.get(test.parent);
  // The subtests of a twin are numbered as those of its original were.
  const id = twinOf ?? (parent?.name ?? name)(parent?.id ?? file, test.name);
  const wanted = isDeclared(test) ? plan.wants(id) : parent.wanted;
  entries.set(test, { id, wanted, tests: [], name: plan.namer() });
  if (isSuite(test)) return;
  test.fn = plan.doomed(id) ?? test.fn;
  if (!wanted) return Object.assign(test, { fn() {}, skipped: true });
  collected.push(id);
  journal.collect(id);
  for (let above = test.parent; above.parent; above = above.parent) {
    entries.get(above).tests.push(id);
  }
}

function patch(Test) {
  const wrap = (method, wrapper) => {
    const original = Test[method];
    Test[method] = function (...args) {
      const proceed = () => original.apply(this, args);
      return entries.get(this)?.wanted ? wrapper(this, proceed, entries.get(this)) : proceed();
    };
  };
  wrap("run", (test, proceed, { id }) => {
    plan.disguise(process);
    journal.start(id);
    return proceed();
  });
  wrap("postRun", (test, proceed, entry) => {
    // This cancels a suite's unfinished tests, and starts the next test.
    if (!isSuite(test)) record(test, entry);
    proceed();
    if (isSuite(test)) recordSuite(test, entry);
  });
  for (const method of ["skip", "todo"]) {
    wrap(method, (test, proceed, entry) => {
      entry.skippedAt = stackHere();
      return proceed();
    });
  }
  if (plan.backwards) {
    wrap("start", (test, proceed) => (isDeclared(test) ? lastFirst(proceed) : proceed()));
  }
  if (plan.twice) declareTwice(Test);
}

const waiting = [];

/** Start the tests that are declared together in the opposite order. */
function lastFirst(start) {
  if (!waiting.length) setImmediate(() => waiting.splice(0).forEach((go) => go()));
  return new Promise((done) => waiting.unshift(() => done(start())));
}

function declareTwice(Test) {
  const { createSubtest } = Test;
  Test.createSubtest = function (...args) {
    const test = createSubtest.apply(this, args);
    const entry = entries.get(test);
    // Snapshots are numbered by the test's name, so a twin would find none.
    if (!entry?.wanted || isSuite(test) || !isDeclared(test) || existsSync(`${SCRIPT}.snapshot`)) {
      return test;
    }
    twinOf = entry.id;
    const twin = createSubtest.apply(this, args);
    twinOf = undefined;
    if (!this.parent) {
      test.start = () =>
        Promise.all([test, twin].map((each) => Test.start.call(each))).then(() => {});
    }
    return test;
  };
}

function outcomeOf(test) {
  if (test.filtered) return "skipped";
  if (isTodo(test) || (test.expectFailure && test.passed)) return "xfail";
  if (!test.passed) return "failed";
  if (test.skipped) return "skipped";
  return test.subtests.some((subtest) => !subtest.passed && !subtest.isTodo) ? "failed" : "passed";
}

function record(test, entry) {
  const outcome = outcomeOf(test);
  if (outcome === entry.outcome) return; // node may end a test more than once
  entry.outcome = outcome;
  let culprit = test;
  while (culprit.error?.failureType === "cancelledByParent" && culprit.parent?.error) {
    culprit = culprit.parent;
  }
  const error =
    outcome === "failed" ? (causeOf(culprit.error) ?? "A subtest failed.") : entry.skippedAt;
  journal.finish(entry.id, outcome, error);
}

function recordSuite(suite, { id, tests }) {
  const { error } = suite;
  if (error?.failureType === "testCodeFailure") journal.unloadable(id, causeOf(error));
  else if (error && error.failureType !== "subtestsFailed") journal.blame(tests, causeOf(error));
  else if (suite.skipped && !tests.length) journal.finish(id, "skipped");
  else for (const test of tests) if (!journal.hasFinished(test)) journal.finish(test, "skipped");
}

/** This process is one file's. */
function begin(file) {
  path = file;
  journal.deactivate();
  journal.enter(path);
  const { it, test, describe } = require("node:test");
  process.on("uncaughtExceptionMonitor", (error) => {
    stray ??= error;
    const loading = executionAsyncId() <= 1 || /ModuleJob/.test(error?.stack);
    if (loading && !collected.some(journal.hasFinished)) loadError ??= error;
  });
  journal.onExit((code, earlyExit) => {
    const now = require("node:test");
    if (now.it !== it || now.test !== test || now.describe !== describe) {
      canaries.subverted("node:test");
    }
    canaries.checkAssert();
    canaries.checkChai();
    if (journal.isBusy() && !loadError) return; // the test that ended the process is its victim
    end(code, earlyExit);
    journal.leave();
  });
}

function end(code, earlyExit) {
  const root = entries.keys().next().value?.root;
  const hookError = root?.hooks.after.find((hook) => hook.error)?.error;
  const explained = [...entries.keys()].some((test) => test.error && !isTodo(test));
  const unexplained = code && !explained ? (stray ?? `The file exited with ${code}.`) : undefined;
  const error = earlyExit ?? causeOf(hookError) ?? unexplained;
  const unfinished = !collected.every(journal.hasFinished);
  if (loadError ?? (error && !collected.some(journal.hasFinished))) {
    journal.unloadable(path, loadError ?? error);
  } else if (error || unfinished) {
    journal.blame(collected, error ?? "The process ended before this test ran.");
  } else if (!entries.size) {
    // To node, a script that does not use node:test is one test.
    const hollow = readFileSync(SCRIPT, "latin1").includes("node:test");
    journal.finish(path, hollow ? "skipped" : "passed");
  }
}

/** In a child of `node --test`, before its file is loaded. */
function runFile() {
  if (!journal.open("node")) return;
  begin(pathOf(SCRIPT));
  if ((loadError = plan.doom(path))) process.exit(1);
}

module.exports = { constructed, runFile };
