// esbuild makes a chunk for each set of entries that share code, and every `import()` is an entry. Node opens all the
// chunks of an entry at once, so a runtime's start would need over a hundred descriptors. Here a lazy module also
// imports what is sure to be loaded before it. That costs nothing at run time, and keeps that code in one piece.
import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'

const isOurs = (path) => path.startsWith('src/')

/** For each of our modules that only `import()` reaches, the modules that are loaded however it is reached. */
function loadedBefore(inputs, roots) {
  const importsOf = (path, isLazy) =>
    inputs[path].imports
      .filter((each) => !each.external && isOurs(each.path) && (each.kind === 'dynamic-import') === isLazy)
      .map((each) => each.path)
  const before = new Map(roots.map((root) => [root, []]))
  const queue = [...roots]
  for (const entry of queue) {
    const own = new Set([entry])
    for (const path of own) for (const imported of importsOf(path, false)) own.add(imported)
    const loaded = new Set([...before.get(entry), ...own])
    for (const lazy of [...own].flatMap((path) => importsOf(path, true))) {
      const known = before.get(lazy)
      const sure = (known ?? [...loaded]).filter((path) => loaded.has(path))
      before.set(lazy, sure)
      if (sure.length !== known?.length) queue.push(lazy)
    }
  }
  for (const path of Object.keys(inputs)) for (const imported of importsOf(path, false)) before.delete(imported)
  return before
}

/** A plugin for the build of `roots`, from the metafile of a build without it. */
export function fewerChunks({ inputs }, roots) {
  const before = new Map([...loadedBefore(inputs, roots)].map(([path, loaded]) => [resolve(path), loaded]))
  return {
    name: 'fewer-chunks',
    setup: ({ onLoad }) =>
      onLoad({ filter: /\.ts$/ }, async ({ path }) => {
        const imports = before.get(path)?.map((loaded) => `import ${JSON.stringify(resolve(loaded))}`)
        return imports && { contents: [await readFile(path, 'utf8'), ...imports].join('\n'), loader: 'ts' }
      }),
  }
}
