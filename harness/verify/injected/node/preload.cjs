// Loaded into every node process that the test command starts. It only lies in wait: a runner's
// hook is loaded when the runner itself is, so it makes no difference what started that.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");

const FOLDER = path.dirname(__dirname);
const MODULES = [
  [/\/jest-config\/build\/index\.js$/, "./jest.cjs", "config"],
  [/\/jest-runner\/build\/index\.js$/, "./jest.cjs", "runner"],
  [
    /\/jest-circus\/(build\/)?runner\.js$|\/jest-jasmine2\/build\/index\.js$/,
    "./jest.cjs",
    "framework",
  ],
  [/\/mocha\/lib\/mocha\.c?js$/, "./mocha.cjs", "library"],
];

const isActive = () => process.env.JEV_HOOKS === FOLDER;

/** Run `node-tools/<name> <node> <script> <args>` in place of a script of that name. */
function handOver(script, names) {
  const tool = names.map((name) => `${FOLDER}/node-tools/${name}`).find(fs.existsSync);
  if (!tool || process.env.JEV_NODE_TOOL === tool) return; // the tool itself runs the script
  const args = [process.execPath, script, ...process.argv.slice(2)];
  const env = { ...process.env, JEV_NODE_TOOL: tool };
  const { status, signal, error } = require("child_process").spawnSync(tool, args, {
    env,
    stdio: "inherit",
  });
  if (error) throw error;
  if (signal) process.kill(process.pid, signal);
  process.exit(status === null ? 1 : status);
}

function watchModules() {
  const load = Module.prototype.load;
  Module.prototype.load = function (file) {
    const found = MODULES.find(([pattern]) => pattern.test(file));
    const hook = found && isActive() && require(found[1])[found[2]];
    const result = load.apply(this, arguments);
    if (hook) hook(this);
    return result;
  };
}

/** node:test exports no class. But a Test is an AsyncResource, and its constructor sets this. */
function watchNodeTest() {
  Object.defineProperty(require("async_hooks").AsyncResource.prototype, "waitingOn", {
    configurable: true,
    set(value) {
      Object.defineProperty(this, "waitingOn", {
        value,
        writable: true,
        enumerable: true,
        configurable: true,
      });
      if (this.createSubtest) require("./node_test.cjs").constructed(this);
    },
  });
  if (process.env.NODE_TEST_CONTEXT && process.env.JEV_JOURNAL) {
    require("./node_test.cjs").runFile();
  }
}

function lieInWait() {
  const script =
    path.isAbsolute(process.argv[1] || "") && !process.execArgv.includes("--test")
      ? process.argv[1]
      : "";
  const target = fs.existsSync(script) ? fs.realpathSync(script) : script;
  const inVitest = /^vitest\./.test(process.env.JEV_JOURNAL);
  if (inVitest || /\/vitest\/(vitest\.mjs|dist\/cli\.js)$/.test(target)) {
    require("./vitest.cjs").install();
  }
  if (!require("worker_threads").isMainThread) return;
  if (script) {
    handOver(
      script,
      [script, target].map((link) => path.parse(link).name),
    );
  }
  watchModules();
  watchNodeTest();
}

// This file keeps to old syntax, so that an older node runs its tests unhooked.
if (isActive() && parseInt(process.versions.node) >= 16) lieInWait();
