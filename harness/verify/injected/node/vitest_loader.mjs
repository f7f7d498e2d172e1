// vitest exports none of what its hook needs. So two of its modules get one more line.

const HOOK = 'globalThis[Symbol.for("jev.vitest")]';
const STEPS = "startTests, runFiles, runTest";
const ENDINGS = [
  [/^class Vitest \{/m, `${HOOK}.leader(Vitest);`],
  [/^async function startTests\(/m, `({ ${STEPS} } = ${HOOK}.worker({ ${STEPS}, setFn }));`],
];

function extend(url, loaded) {
  if (!/\/(vitest|@vitest\/runner)\/dist\//.test(url) || loaded.format !== "module") return loaded;
  const source = Buffer.from(loaded.source).toString();
  // The loader's own thread is preloaded too, and so registers it again.
  if (source.includes(HOOK)) return loaded;
  const endings = ENDINGS.filter(([pattern]) => pattern.test(source)).map(([, ending]) => ending);
  // A process has one of the two hooks, and a version that is laid out otherwise runs as it is.
  return {
    ...loaded,
    source: [source, ...endings.map((ending) => `try { ${ending} } catch {}`)].join("\n"),
  };
}

export const load = async (url, context, next) => extend(url, await next(url, context));
