// Ends a process whose test hangs. It is a thread, since no timer fires during an endless loop.
"use strict";

const { appendFileSync, writeSync } = require("fs");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");

let thread;

function watch(subject) {
  if (!thread) {
    thread = new Worker(__filename, {
      workerData: __filename,
      env: {},
      execArgv: [],
      stdout: true,
      stderr: true,
    });
    thread.on("error", () => {}).unref(); // without it, the suite's own time limit still holds
  }
  thread.postMessage(subject);
}

/** A worker's own stderr is lost with it. */
function lastWords(leader, text) {
  try {
    if (leader === process.pid) writeSync(2, `${text}\n`);
    else appendFileSync(`/proc/${leader}/fd/2`, `${text}\n`);
  } catch {
    // It is closed, or a socket. The test fails all the same.
  }
}

/** Where the main thread is, unless it is idle. */
function mainStack() {
  return new Promise((resolve) => {
    setTimeout(resolve, 10_000, []);
    const session = new (require("inspector").Session)();
    const urls = new Map();
    const line = ({ functionName, location: { scriptId, lineNumber } }) =>
      `    at ${functionName || "<anonymous>"} (${urls.get(scriptId)}:${lineNumber + 1})`;
    session.connectToMainThread();
    session.on("Debugger.scriptParsed", ({ params }) => urls.set(params.scriptId, params.url));
    session.on("Debugger.paused", ({ params }) => resolve(params.callFrames.map(line)));
    session.post("Debugger.enable");
    session.post("Debugger.pause", () => setTimeout(resolve, 500, []));
  }).catch(() => []);
}

async function bite({ id, seconds, descriptor, leader, pooled }) {
  writeSync(descriptor, `${JSON.stringify({ hung: id })}\n`);
  const frames = (await mainStack()).filter((frame) => frame.includes("/workspace/")).slice(0, 10);
  lastWords(leader, [`Timed out: still running after ${seconds} s`, ...frames].join("\n"));
  if (pooled) process.kill(leader, "SIGKILL");
  process.kill(process.pid, "SIGKILL");
}

if (!isMainThread && workerData === __filename) {
  let timer;
  parentPort.on("message", (subject) => {
    clearTimeout(timer);
    if (subject) timer = setTimeout(bite, subject.seconds * 1000, subject);
  });
}

module.exports = { watch, lastWords, rest: () => thread?.postMessage(null) };
