// vitest exports none of what its hook needs. So a line is added to two of its modules as they load.

const HOOK = 'globalThis[Symbol.for("jev.vitest")]';
const ENDINGS = [
  [/^class Vitest \{/m, `${HOOK}.leader(Vitest);`],
  [
    /^async function startTests\(/m,
    `({ startTests, runFiles, runTest } = ${HOOK}.worker({ startTests, runFiles, runTest, setFn }));`,
  ],
];

function extend(url, loaded) {
  if (!/\/(vitest|@vitest\/runner)\/dist\//.test(url) || loaded.format !== "module") return loaded;
  const source = Buffer.from(loaded.source).toString();
  const endings = ENDINGS.filter(([pattern]) => pattern.test(source)).map(([, ending]) => ending);
  // A process has one of the two hooks, and a version that is laid out otherwise runs as it is.
  return { ...loaded, source: [source, ...endings.map((ending) => `try { ${ending} } catch {}`)].join("\n") };
}

export const load = async (url, context, next) => extend(url, await next(url, context));
