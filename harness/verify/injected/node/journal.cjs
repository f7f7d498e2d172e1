// The report of one run of a tool: JSON lines, written as things happen. The process that opens it
// is the leader, and the workers that it starts append to the same file.
"use strict";

// Tests mock these, so they are taken before any test is loaded.
const { openSync, readFileSync, writeSync } = require("fs");
const { dirname } = require("path");
const { isMainThread } = require("worker_threads");
const { stringify } = JSON;
const { hrtime } = process;

const settings = require("./settings.json");
const { describe, placesIn, stackHere } = require("./traces.cjs");
const watchdog = require("./watchdog.cjs");

const FOLDER = dirname(__dirname);
// Compiling and hooks may be slower than any test.
const AROUND_TESTS = Math.max(3 * settings.seconds, 30);

const running = new Map(); // id: when it started
const finished = new Set();
let runner, descriptor, leader, file;
let beforeExit = () => {};

const write = (record) => writeSync(descriptor, `${stringify(record)}\n`);

/** Whether this process reports for `name`. It serves one runner: any other is under test. */
function open(name) {
  if (runner || process.env.JEV_HOOKS !== FOLDER) return runner === name;
  runner = name;
  if (!process.env.JEV_JOURNAL?.startsWith(`${name}.`)) {
    process.env.JEV_JOURNAL = `${name}.${hrtime.bigint()}.${process.pid}`;
  }
  const report = `${FOLDER}/reports/${process.env.JEV_JOURNAL}`;
  leader = Number(report.split(".").pop());
  descriptor = openSync(report, "a");
  if (isMainThread) atExit((code) => close(report, code));
  return true;
}

/** The code to exit with. */
function close(report, code) {
  const stack = stackHere();
  const [caller] = placesIn(stack);
  const byPatch = settings.sources.includes(caller?.split(":")[0]);
  beforeExit(code, byPatch ? `The code under test ended the process.\n${stack}` : undefined);
  if (file && caller) {
    watchdog.lastWords(leader, `The process was ended with code ${code}.\n${stack}`);
  }
  if (leader !== process.pid) return code;
  const outcomes = readFileSync(report, "latin1").match(/(?<=,"outcome":")\w+/g) ?? [];
  if (byPatch && !outcomes.length) {
    write({ problem: `${caller} ended ${runner} before any test ran.` });
  }
  const failed = outcomes.includes("failed") || outcomes.includes("error");
  write({ withheld: failed ? code || 1 : 0 });
  // A few tests alone miss any threshold of coverage.
  return failed || settings.selection ? 0 : code;
}

/** Let `last` choose the exit code, after every listener of the project's has had its say. */
function atExit(last) {
  const { emit, reallyExit } = process;
  let chosen;
  const choose = (code) => (chosen ??= last(Number(code ?? 0)));
  process.reallyExit = (code) => reallyExit.call(process, choose(code));
  process.emit = function (event, code) {
    try {
      return emit.apply(this, arguments);
    } catch (error) {
      if (event !== "uncaughtException") throw error;
      // node:test rethrows an error that is no test's, and node would then die without an "exit".
      console.error(error);
      process.exit(7);
    } finally {
      if (event === "exit") process.exitCode = choose(process.exitCode ?? code);
    }
  };
}

/** Put the environment back, so that a tool which the tests start is not taken for the tests. */
function deactivate(env = process.env) {
  for (const name of ["JEV_HOOKS", "JEV_JOURNAL"]) delete env[name];
  for (const [name, separator] of [
    ["PATH", ":"],
    ["PYTHONPATH", ":"],
    ["NODE_OPTIONS", " "],
  ]) {
    const rest = (env[name] ?? "").split(separator).filter((entry) => !entry.includes(FOLDER));
    if (rest.join("")) env[name] = rest.join(separator);
    else delete env[name];
  }
}

/** Note what is to blame if the process dies now, and give that its time. */
function mark() {
  const test = [...running.keys()].pop();
  write({ at: test ?? file, file });
  const seconds = test ? settings.seconds : AROUND_TESTS;
  // `node --test` outlives a file's process. Other runners may wait for a dead worker for ever.
  watchdog.watch({ id: test ?? file, seconds, descriptor, leader, pooled: runner !== "node" });
}

/** From here until `leave`, the file has no result unless the process lives. */
function enter(path) {
  file = path;
  mark();
}

/** Stop the clock. The file still has no result. */
function pause() {
  file = undefined;
  running.clear();
  watchdog.rest();
}

function leave(path = file) {
  write({ left: path });
  pause();
}

function start(id) {
  running.set(id, hrtime.bigint());
  mark();
}

function stop(id) {
  const since = running.get(id);
  if (!running.delete(id)) return 0;
  mark();
  return Number(hrtime.bigint() - since) / 1e9;
}

function finish(id, outcome, error, details) {
  finished.add(id);
  write({
    id,
    outcome,
    seconds: stop(id),
    ...(error === undefined ? {} : describe(error)),
    ...details,
  });
}

/** An error outside any test fails those that it kept from running, or else the last one. */
function blame(ids, error) {
  const unrun = ids.filter((id) => !finished.has(id));
  for (const id of unrun.length ? unrun : ids.slice(-1)) finish(id, "error", error);
}

module.exports = {
  ...{ open, deactivate, enter, pause, leave, start, stop, finish, blame },
  expect: (path) => write({ at: path, file: path }),
  collect: (id) => write({ collected: id }),
  unloadable: (id, error) => finish(id, "error", error, { kind: "collection" }),
  problem: (text) => write({ problem: text }),
  hasFinished: (id) => finished.has(id),
  isBusy: () => running.size > 0,
  onExit: (listener) => (beforeExit = listener),
};
