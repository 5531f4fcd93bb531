import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join, posix } from 'node:path'
import { crc32 } from 'node:zlib'
import { transform } from 'esbuild'

/**
 * Packages that stay outside the bundle, and the files of each that a runtime needs. They are large and no start waits
 * for them, so a second copy in our package would gain nothing.
 */
const NEEDED = {
  '@silvia-odwyer/photon-node': /^photon_rs(\.js|_bg\.wasm)$/,
  '@pydantic/genai-prices': /^dist\/index\.js$/,
  '@exodus/bytes': /^(encoding|assert|base64|[\w-]+\.node)\.js$|^fallback\//,
  'quickjs-wasi': /^(quickjs\.wasm|dist\/[\w-]+\.js)$/,
  undici: /^(index|lib\/.*)\.js$/,
}
/** Only web pages need the tables of every encoding. The small entry of that package is bundled. */
export const EXTERNAL = Object.keys(NEEDED).map((name) => (name === '@exodus/bytes' ? `${name}/encoding.js` : name))

const MCP_SERVER = /@modelcontextprotocol[\\/]server[\\/]/
const SANDBOX = /@anthropic-ai[\\/]sandbox-runtime[\\/]/
const UNUSED = '() { throw new Error("This part of a dependency was left out of the bundle: see scripts/bundle.js") }'

/** Imports that no code of ours reaches, and that would swell the package or slow a start: a server's by a third. */
const LEFT_OUT = [
  // Messages in fifty languages. English comes by an import of its own.
  { path: /locales\/index\.js$/, from: /[\\/]zod[\\/]/, contents: 'export {}' },
  // All schemas here are zod 4's. These packages only look for a kind of zod 3's, each of which is its own name.
  {
    path: /^zod\/v3$/,
    from: /[\\/](provider-utils|sdk|zod-to-json-schema)[\\/]/,
    contents: `export const ZodFirstPartyTypeKind = new Proxy({}, { get: (_, kind) => kind })
      export function object${UNUSED}
      export class ZodOptional {}`,
  },
  // A copy of ajv, which only checks the answers to elicitation forms, and an import of node:process, which would run
  // all of that module's lazy getters.
  {
    path: /^@modelcontextprotocol\/server\/_shims$/,
    from: MCP_SERVER,
    contents: `export const { process } = globalThis
      export class DefaultJsonSchemaValidator { getValidator${UNUSED} }`,
  },
  // Web pages are turned into text, and never back into HTML, which takes a second copy of all entities.
  {
    path: /^dom-serializer$/,
    from: /[\\/](html-to-text|domutils)[\\/]/,
    contents: `export function render${UNUSED}
      export default render`,
  },
  // The sandbox's proxy never opens TLS for us, so it makes no certificates.
  { path: /mitm-ca\.js$/, from: SANDBOX, contents: "export const CRL_PATH = '/srt.crl'" },
  {
    path: /tls-terminate-proxy\.js$/,
    from: SANDBOX,
    contents: `export function peekForClientHello${UNUSED}
      export function terminateAndForward${UNUSED}`,
  },
]

export const leaveOutUnused = {
  name: 'leave-out-unused',
  setup(build) {
    for (const [index, { path, from }] of LEFT_OUT.entries()) {
      build.onResolve({ filter: path }, ({ importer }) =>
        from.test(importer) ? { path: String(index), namespace: 'left-out' } : undefined,
      )
    }
    build.onLoad({ filter: /./, namespace: 'left-out' }, ({ path }) => ({ contents: LEFT_OUT[path].contents }))
  },
}

/** Shortens the names in chunks that hold only packages. Ours stay, for the stack traces in runtime.log. */
export async function shortenNames({ outputs }, { target, lineLimit }) {
  const hasOurCode = ({ inputs }) =>
    Object.entries(inputs).some(([path, each]) => path.startsWith('src/') && each.bytesInOutput > 0)
  for (const [file, output] of Object.entries(outputs)) {
    if (output.entryPoint?.startsWith('src/') || hasOurCode(output)) continue
    const { code } = await transform(readFileSync(file, 'utf8'), { format: 'esm', minify: true, target, lineLimit })
    writeFileSync(file, code)
  }
}

/** A bundle must carry the licences of what is in it. */
export function writeLicences(metafiles, file) {
  const inputs = metafiles.flatMap(({ inputs }) => Object.keys(inputs))
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []))
  const notices = [...folders].map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
    const texts = readdirSync(folder).filter((each) => /^(licen[cs]e|notice)/i.test(each))
    return [`${name} ${version} (${license})`, ...texts.map((each) => readFileSync(join(folder, each), 'utf8'))].join(
      '\n\n',
    )
  })
  writeFileSync(file, notices.toSorted((a, b) => a.localeCompare(b)).join(`\n\n${'-'.repeat(80)}\n\n`))
}

const checksums = (folder, paths) =>
  Object.fromEntries(paths.toSorted().map((path) => [path, crc32(readFileSync(join(folder, path)))]))

/** Lists what `entries` can load, save through `skipped`, for the copy that src/runtime/util/kept-build.ts makes. */
export function writeManifest(metafiles, { entries, skipped }, file) {
  const outputs = Object.assign({}, ...metafiles.map((each) => each.outputs))
  const reached = new Set(entries)
  for (const output of reached) {
    for (const { path, external } of outputs[output].imports) {
      const imported = external ? posix.join('dist', path) : path
      if (imported in outputs && !skipped.includes(imported)) reached.add(imported)
    }
  }
  const packages = Object.entries(NEEDED).map(([name, needed]) => {
    const folder = join('node_modules', name)
    const paths = readdirSync(folder, { recursive: true }).map((path) => path.replaceAll('\\', '/'))
    return [name, checksums(folder, ['package.json', ...paths.filter((path) => needed.test(path))])]
  })
  const files = checksums(
    'dist',
    [...reached].map((path) => posix.relative('dist', path)),
  )
  writeFileSync(file, JSON.stringify({ files, packages: Object.fromEntries(packages) }))
}
