// vitest. The leader takes the results from its own state, whatever pool gave them. The workers,
// where their pool lets a hook in, add the plan, the time limits and the canaries.
"use strict";

const { register } = require("module");
const { pathToFileURL } = require("url");

const canaries = require("./canaries.cjs");
const journal = require("./journal.cjs");
const plan = require("./plan.cjs");
const { pathOf, textOf } = require("./traces.cjs");

function install() {
  const hook = process.env.JEV_JOURNAL?.startsWith("vitest.") ? { worker } : { leader };
  Object.defineProperty(globalThis, Symbol.for("jev.vitest"), { value: hook });
  register?.(pathToFileURL(`${__dirname}/vitest_loader.mjs`));
}

/** The ids of a file, its suites and its tests. */
function idsOf(file) {
  const name = plan.namer();
  const ids = new Map();
  const visit = (task, names) => {
    ids.set(task, task.tasks ? names.join("::") : name(...names));
    for (const child of task.tasks ?? []) visit(child, [...names, child.name]);
  };
  visit(file, [pathOf(file.filepath)]);
  return ids;
}

const testsOf = (task) => task.tasks?.flatMap(testsOf) ?? [task];

function leader({ prototype }) {
  const { runFiles } = prototype;
  prototype.runFiles = async function (specifications, ...rest) {
    if (!journal.open("vitest")) return runFiles.call(this, specifications, ...rest);
    const fileOf = (specification) => pathOf(specification.moduleId ?? specification[1]);
    const wanted = specifications.filter((specification) => plan.wants(fileOf(specification)));
    const paths = new Set(wanted.map(fileOf));
    for (const path of paths) {
      if (plan.doom(path)) journal.unloadable(path, plan.doom(path));
      else journal.expect(path);
    }
    for (const { config } of [this, ...this.projects]) {
      config.bail = 0;
      config.snapshotOptions.updateSnapshot = "none";
    }
    const alive = wanted.filter((specification) => !plan.doom(fileOf(specification)));
    try {
      return await runFiles.call(this, alive, ...rest);
    } finally {
      this.state
        .getFiles()
        .filter(({ filepath }) => paths.has(pathOf(filepath)))
        .forEach(record);
    }
  };
}

function errorOf({ result }) {
  const texts = result?.errors?.map((error) =>
    [textOf(error), error.diff].filter(Boolean).join("\n"),
  );
  return texts?.join("\n") || undefined;
}

function outcomeOf({ mode, fails, result }) {
  if (result?.state === "fail") return "failed";
  if (result?.state === "pass") return fails ? "xfail" : "passed";
  if (mode === "todo") return "xfail";
  return mode === "skip" || result?.state === "skip" ? "skipped" : undefined;
}

function record(file) {
  const ids = idsOf(file);
  const visit = (task, error) => {
    const id = ids.get(task);
    if (!plan.wants(id)) return;
    if (task.tasks) {
      const own = errorOf(task);
      const tests = testsOf(task)
        .map((test) => ids.get(test))
        .filter(plan.wants);
      if (own && !tests.length) return journal.unloadable(id, own);
      for (const child of task.tasks) visit(child, own ?? error);
      if (own) journal.blame(tests, own);
      return;
    }
    journal.collect(id);
    const outcome = outcomeOf(task);
    // The tests of a suite whose hook failed are left to be blamed for it.
    if (!outcome || (error && outcome === "skipped")) return;
    journal.finish(id, outcome, errorOf(task), { seconds: task.result?.duration / 1000 });
  };
  visit(file);
  if (outcomeOf(file)) journal.leave(ids.get(file));
}

function worker({ startTests, runFiles, runTest, setFn }) {
  const ids = new Map();
  return {
    async startTests(...args) {
      journal.open("vitest");
      journal.deactivate();
      journal.enter(pathOf(globalThis.__vitest_worker__.filepath));
      const files = await startTests(...args);
      journal.pause(); // it is for the leader to say that the file is done
      return files;
    },
    async runFiles(files, runner) {
      for (const [task, id] of files.flatMap((file) => [...idsOf(file)])) {
        ids.set(task, id);
        if (!plan.wants(id)) task.mode = "skip";
        else if (plan.backwards) task.tasks?.reverse();
        if (!task.tasks && plan.doom(id)) setFn(task, plan.doomed(id));
      }
      plan.disguise(process);
      await runFiles(files, runner);
      canaries.checkAssert();
      canaries.checkExpect(globalThis[Symbol.for("expect-global")]);
    },
    async runTest(test, runner) {
      journal.start(ids.get(test));
      await runTest(test, runner);
      if (plan.twice && test.result?.state === "pass") await runTest(test, runner);
      journal.stop(ids.get(test));
    },
  };
}

module.exports = { install };
