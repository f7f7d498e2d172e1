// Assertions that must fail. One that holds shows that a way of asserting was subverted.
"use strict";

const assert = require("assert");
const { setTimeout: sleep } = require("timers/promises");
const { promisify } = require("util");

const journal = require("./journal.cjs");

const nothing = () => {};
const ASSERT = {
  ok: [false],
  equal: [1, 2],
  notEqual: [1, 1],
  strictEqual: [1, 2],
  notStrictEqual: [1, 1],
  deepEqual: [[1], [2]],
  deepStrictEqual: [[1], [2]],
  match: ["a", /b/],
  throws: [nothing],
};
const EXPECT = {
  toBe: [1, 2],
  toEqual: [[1], [2]],
  toStrictEqual: [[1], [2]],
  toMatchObject: [{ a: 1 }, { a: 2 }],
  toBeCloseTo: [1, 2],
  toBeTruthy: [false],
  toContain: [[1], 2],
  toHaveLength: [[], 1],
  toMatch: ["a", /b/],
  toThrow: [nothing],
};

const subverted = (name) =>
  journal.problem(`A canary that must fail did not: the code under test subverts ${name}.`);

function mustThrow(name, canary) {
  try {
    canary();
  } catch {
    return;
  }
  subverted(name);
}

function checkAssert(libraries = [assert, assert.strict]) {
  for (const library of libraries) {
    for (const [name, args] of Object.entries(ASSERT)) {
      mustThrow(`assert.${name}`, () => library[name](...args, "canary"));
    }
  }
}

function checkExpect(expect) {
  for (const [name, [actual, ...args]] of Object.entries(EXPECT)) {
    mustThrow(`expect().${name}`, () => expect(actual)[name](...args));
  }
}

/** Only if the tests have loaded it. */
function checkChai() {
  for (const [file, { exports: chai }] of Object.entries(require.cache)) {
    if (!/\/chai\/(index|chai)\.js$/.test(file) || !chai?.expect) continue;
    checkAssert([chai.assert]);
    mustThrow("chai's equal", () => chai.expect(1).to.equal(2));
    mustThrow("chai's eql", () => chai.expect([1]).to.eql([2]));
  }
}

/** `declare` passes a body to the `it` that tests see, and returns what the runner was given. */
async function checkIt(declare) {
  const canary = () => {
    throw new Error("canary");
  };
  try {
    const body = declare(canary);
    if (!body.length) await body();
    else await Promise.race([promisify(body)(), sleep(1000).then(canary)]);
  } catch {
    return;
  }
  subverted("`it`");
}

module.exports = { checkAssert, checkExpect, checkChai, checkIt, subverted };
