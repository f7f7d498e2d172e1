// Which tests are to run, and how: the run's selection, and the tests that are to fail unrun.
"use strict";

const { fatal, selection } = require("./settings.json");

const scopes = (id) =>
  id.split("::").map((_, index, names) => names.slice(0, index + 1).join("::"));
const selected = new Set(selection?.tests);
const around = new Set([...selected].flatMap(scopes));

/** Whether this file, suite or test is selected, lies in one that is, or holds one that is. */
const wants = (id) =>
  !selection || around.has(id) || scopes(id).some((scope) => selected.has(scope));

/** Gives ids, in the order of declaration. Tests may share a name; the later ones are numbered. */
function namer() {
  const seen = new Map();
  return (...names) => {
    const id = names.join("::");
    seen.set(id, (seen.get(id) ?? 0) + 1);
    return seen.get(id) === 1 ? id : `${id} #${seen.get(id)}`;
  };
}

/** The message for a test or file that took the runner down in an earlier attempt. */
const doom = (id) => (Object.keys(fatal).includes(id) ? fatal[id] : undefined);

/** What is to run in place of such a test. */
const doomed = (id) =>
  doom(id) && (() => Promise.reject(Object.assign(new Error(doom(id)), { stack: doom(id) })));

/** Hide, from the code that sees this `process`, that a test is running and which. */
function disguise({ argv, env }) {
  if (!selection?.disguised) return;
  argv.splice(1, Infinity, "/workspace/main.js");
  for (const name of Object.keys(env)) {
    if (/^(NODE_TEST_|JEST_|MOCHA_|VITEST|npm_lifecycle_)/.test(name)) delete env[name];
  }
}

module.exports = {
  ...{ wants, namer, doom, doomed, disguise },
  partial: Boolean(selection),
  backwards: Boolean(selection?.backwards),
  twice: Boolean(selection?.twice),
};
