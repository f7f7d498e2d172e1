// mocha. With --parallel the leader only waits, and each worker loads and runs a file at a time.
"use strict";

const canaries = require("./canaries.cjs");
const journal = require("./journal.cjs");
const plan = require("./plan.cjs");
const { pathOf, stackHere } = require("./traces.cjs");

let active = false; // a Mocha that is started meanwhile is under test

function library({ exports: Mocha }) {
  const { loadFilesAsync, run } = Mocha.prototype;
  const { bail } = Mocha.Suite.prototype;
  const runTests = Mocha.Runner.prototype.run;
  // Its command loads the files of --require first, and their code may end the process.
  if (/mocha(\.c?js)?$/.test(process.argv[1])) journal.open("mocha");

  Mocha.prototype.loadFilesAsync = function (...args) {
    const load = () => loadFilesAsync.apply(this, args);
    return active || !journal.open("mocha") ? load() : loadEach(this, load);
  };
  Mocha.prototype.run = function (...args) {
    if (!active && journal.open("mocha")) {
      this.options.bail = false;
      if (this.isWorker || !this.options.parallel) journal.deactivate();
    }
    return run.apply(this, args);
  };
  Mocha.Runner.prototype.run = function (...args) {
    if (!active && journal.open("mocha")) {
      listen(this, Mocha);
      // Every test runs, whichever suite asks to stop at the first failure.
      for (const suite of suitesOf(this.suite)) bail.call(suite, false);
    }
    return runTests.apply(this, args);
  };
}

const suitesOf = (suite) => [suite, ...suite.suites.flatMap(suitesOf)];
const testsOf = (suite) => suitesOf(suite).flatMap(({ tests }) => tests);

/** mocha gives up at the first file that does not load. Here the others still run. */
async function loadEach(mocha, load) {
  const { files, suite: root } = mocha;
  journal.deactivate();
  // A file that has no selected test may still hold root hooks that the others need.
  const needed = files.some((file) => plan.wants(pathOf(file))) ? files : [];
  for (const file of needed) {
    const path = pathOf(file);
    const [suites, tests] = [root.suites.length, root.tests.length];
    mocha.files = [file];
    journal.enter(path);
    try {
      await (plan.doomed(path) ?? load)();
      await checkIt(root);
    } catch (error) {
      console.error(error);
      if (plan.wants(path)) journal.unloadable(path, error);
      [root.suites.length, root.tests.length] = [suites, tests];
      mocha.ui(mocha.options.ui); // the old one is still inside the `describe` that threw
    }
    journal.leave();
  }
  mocha.files = files;
}

/** After each file, since mocha hands out a new `it` for the next. */
function checkIt(root) {
  return canaries.checkIt((body) => {
    const { length } = root.tests;
    (global.it ?? global.test)("canary", body);
    return root.tests.splice(length)[0]?.fn ?? (() => {});
  });
}

function listen(runner, Mocha) {
  const root = runner.suite;
  const ids = new Map();
  const errors = new Map(); // suite: what went wrong in it, outside any test
  const name = plan.namer();
  let path, skippedAt;

  const fileOf = (node) =>
    node.file ? pathOf(node.file) : node.parent ? fileOf(node.parent) : ".";
  const idOf = (attempt) => {
    const test = attempt.retriedTest?.() ?? attempt;
    if (!ids.has(test)) ids.set(test, name(fileOf(test), ...test.titlePath()));
    return ids.get(test);
  };
  const visit = (node) => {
    if (fileOf(node) === path) return;
    if (path) journal.leave();
    journal.enter((path = fileOf(node)));
  };
  const finish = (test, outcome, error) => {
    visit(test);
    journal.finish(idOf(test), outcome, error);
  };
  const chosen = (suite) => testsOf(suite).filter((test) => matches(runner, test));
  const settle = (suite) => {
    if (!errors.has(suite)) return;
    const tests = chosen(suite).filter((test) => !test.isPending());
    if (tests.length) journal.blame(tests.map(idOf), errors.get(suite));
    for (const test of chosen(suite)) if (!journal.hasFinished(idOf(test))) finish(test, "skipped");
    errors.delete(suite);
  };

  const { skip } = Mocha.Runnable.prototype;
  Mocha.Runnable.prototype.skip = function () {
    skippedAt = stackHere();
    return skip.call(this);
  };

  active = true;
  runner.on("start", () => {
    testsOf(root).forEach(idOf);
    for (const suite of suitesOf(root)) arrange(suite, ids);
    for (const test of chosen(root)) journal.collect(idOf(test));
    plan.disguise(process);
  });
  runner.on("suite", (suite) => suite.root || visit(suite));
  runner.on("test", (test) => {
    skippedAt = undefined;
    visit(test);
    journal.start(idOf(test));
  });
  runner.on("pass", (test) => finish(test, "passed"));
  runner.on("pending", (test) => finish(test, "skipped", skippedAt));
  runner.on("fail", (runnable, error) => {
    if (runnable.type === "test") return finish(runnable, "failed", error ?? "It failed.");
    if (runnable.ctx?.currentTest) journal.stop(idOf(runnable.ctx.currentTest));
    errors.set(runnable.parent ?? root, error);
  });
  runner.on("suite end", settle);
  runner.on("end", () => {
    [...errors.keys()].forEach(settle);
    canaries.checkAssert();
    canaries.checkChai();
    if (path) journal.leave();
    Mocha.Runnable.prototype.skip = skip;
    active = false;
  });
}

/** Whether the user's own --grep lets the test run. */
function matches({ _grep: grep, _invert: invert }, test) {
  return test.fullTitle().search(grep) >= 0 !== Boolean(invert);
}

function arrange(suite, ids) {
  suite.tests = suite.tests.flatMap((test) => {
    const id = ids.get(test);
    if (!plan.wants(id)) return [];
    if (plan.doom(id)) Object.assign(test, { fn: plan.doomed(id), async: 0, sync: true });
    if (!plan.twice || test.isPending()) return test;
    const twin = test.clone();
    ids.set(twin, id);
    return [test, twin];
  });
  if (plan.backwards) [suite.tests, suite.suites].forEach((list) => list.reverse());
}

module.exports = { library };
