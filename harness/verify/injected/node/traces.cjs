// Errors, stacks and the places in them, as seen from the workspace's root.
"use strict";

const { dirname, relative, resolve } = require("path");
const { inspect } = require("util");

const FOLDER = dirname(__dirname);
const PLACE = /(?<=^|[\s(]|file:\/\/)[^\s:()]+:\d+/g;
const START = process.cwd(); // some runners give places from here
const FOREIGN_FRAME = /^\s+at .*(node:|node_modules\/|\/usr\/share\/|\/tmp\/jev_)/;

const pathOf = (name) => relative("/workspace", resolve(START, name));

function stackHere() {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Object.assign(Error, { stackTraceLimit: 30, prepareStackTrace: undefined });
  const frames = String(new Error().stack).split("\n").slice(1);
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  return frames.filter((frame) => !frame.includes(FOLDER)).join("\n");
}

function placesIn(text) {
  const places = (text.match(PLACE) ?? []).map(pathOf);
  return places.filter((place) => !/^\.\.\/|node_modules\//.test(place));
}

/** An error that came from another process, or another realm. */
function textOf(error) {
  const [message, stack] = [String(error?.message ?? error), String(error?.stack ?? "")];
  return stack.includes(message) ? stack : `${message}\n${stack}`;
}

/** An error, or whatever else was thrown, as a model is to see it. */
function describe(error) {
  const shown = typeof error === "string" ? error : inspect(error, { depth: 4 });
  const lines = shown.replace(/\x1b\[[0-9;]*m/g, "").split("\n");
  const text = lines.filter((line) => !FOREIGN_FRAME.test(line));
  const trace = text.join("\n").slice(0, 8000);
  const message = trace
    .split(/\n\s+at /)[0]
    .trim()
    .slice(0, 1000);
  return { message, trace, places: placesIn(trace).join("\n") };
}

module.exports = { pathOf, stackHere, placesIn, textOf, describe };
