import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

/** Packages that stay outside the bundle. */
export const EXTERNAL = [
  // They find their binaries relative to themselves.
  '@vscode/ripgrep',
  '@anthropic-ai/sandbox-runtime',
  '@silvia-odwyer/photon-node',
  // They are large and no start waits for them, so a copy beside the one that npm installs would gain nothing.
  '@pydantic/genai-prices',
  'undici',
]

const MCP_SERVER = /@modelcontextprotocol[\\/]server[\\/]/
const UNUSED = '() { throw new Error("This part of a dependency was left out of the bundle: see scripts/bundle.js") }'

/** Imports that no code of ours reaches, and that a server would otherwise spend a third of its start on. */
const LEFT_OUT = [
  // Messages in fifty languages. English comes by an import of its own.
  { path: /locales\/index\.js$/, from: /[\\/]zod[\\/]/, contents: 'export {}' },
  // A copy of ajv, which only checks the answers to elicitation forms, and an import of node:process, which would run
  // all of that module's lazy getters.
  {
    path: /^@modelcontextprotocol\/server\/_shims$/,
    from: MCP_SERVER,
    contents: `export const { process } = globalThis
      export class DefaultJsonSchemaValidator { getValidator${UNUSED} }`,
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
