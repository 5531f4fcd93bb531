import { chmodSync, existsSync, readdirSync, rmSync } from 'node:fs'
import { basename, resolve } from 'node:path'
import { build } from 'esbuild'
import { EXTERNAL, leaveOutUnused, shortenNames, writeLicences, writeManifest } from './bundle.js'
import { fewerChunks } from './fewer-chunks.js'

// Old chunks would be packed. The types are tsc's.
for (const name of existsSync('dist') ? readdirSync('dist') : []) {
  if (name !== 'types') rmSync(`dist/${name}`, { recursive: true })
}

const forNode = {
  metafile: true,
  bundle: true,
  platform: 'node',
  format: 'esm',
  outdir: 'dist',
  entryNames: '[name]',
  target: 'node20.19',
  // The default entry of jsonc-parser loads its parts at run time, which a bundle cannot follow.
  mainFields: ['module', 'main'],
  external: EXTERNAL,
  minifyWhitespace: true,
  minifySyntax: true,
  // Node prints the line on which an uncaught error was thrown.
  lineLimit: 200,
  // Bundled CommonJS packages still require Node's own modules. A program's CommonJS bundle has no import.meta.
  banner: {
    js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url ?? __filename);",
  },
  logLevel: 'warning',
}

/** Leaves `import()` of these sources to the files that another bundle makes of them. */
const importedFromDist = (sources) => ({
  name: 'imported-from-dist',
  setup: ({ onResolve }) =>
    onResolve({ filter: /\.ts$/ }, ({ kind, path, resolveDir }) =>
      kind === 'dynamic-import' && sources.some((source) => resolve(source) === resolve(resolveDir, path))
        ? { path: `./${basename(path, '.ts')}.js`, external: true }
        : undefined,
    ),
})

const STDIO = 'src/cli/stdio.ts'
const SHARING_CHUNKS = [
  'src/index.ts',
  'src/compose.ts',
  'src/cli/program.ts',
  'src/cli/shared-runtime.ts',
  'src/cli/runner.ts',
  'src/cli/app/app-server.ts',
  'src/cli/doctor/doctor-thread.ts',
  'src/daemon/runner/runner-thread.ts',
  'src/config/agent-files/load.ts',
]

// One file each, since a host waits for their start. The bin turns on the compile cache, and then loads the server.
const server = await build({
  ...forNode,
  entryPoints: ['src/server.ts', STDIO],
  plugins: [leaveOutUnused, importedFromDist([STDIO, ...SHARING_CHUNKS])],
})
const inChunks = { ...forNode, entryPoints: SHARING_CHUNKS, splitting: true, chunkNames: 'chunks/[name]-[hash]' }
const draft = await build({ ...inChunks, write: false, plugins: [leaveOutUnused] })
const rest = await build({ ...inChunks, plugins: [leaveOutUnused, fewerChunks(draft.metafile, SHARING_CHUNKS)] })
await shortenNames(rest.metafile, forNode)
const page = await build({
  metafile: true,
  entryPoints: ['index.html', 'icon.svg', 'main.tsx', 'style.css'].map((name) => `src/cli/dashboard/page/${name}`),
  outdir: 'dist/dashboard',
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  format: 'esm',
  minify: true,
  logLevel: 'warning',
})
writeLicences([server.metafile, rest.metafile, page.metafile], 'dist/THIRD-PARTY-LICENSES.txt')
chmodSync('dist/server.js', 0o755)
writeManifest(
  [server.metafile, rest.metafile, page.metafile],
  {
    entries: [
      'dist/server.js',
      'dist/compose.js',
      'dist/load.js',
      'dist/runner-thread.js',
      'dist/app-server.js',
      'dist/doctor-thread.js',
      'dist/dashboard/main.js',
      'dist/dashboard/style.css',
    ],
    skipped: ['dist/stdio.js', 'dist/program.js'],
  },
  'dist/build.json',
)
