import { execFileSync } from 'node:child_process'
import { copyFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { build } from 'esbuild'
import { leaveOutUnused } from './bundle.js'

/** An embedded runtime comes from the other bundle. */
const withoutRuntime = {
  name: 'without-runtime',
  setup: ({ onLoad }) =>
    onLoad({ filter: /src[\\/]compose\.ts$/ }, () => ({
      contents:
        "export const startRuntime = async (options) => (await importFile('./compose.js')).startRuntime(options)",
    })),
}

const GREETING = [
  {
    method: 'initialize',
    params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'build', version: '1' } },
  },
  { method: 'tools/list' },
]

/** V8 compiles a function when it is first called, so the bytecode is taken after a start. */
const REHEARSAL = `
  import { writeFileSync } from 'node:fs'
  import { bytecode, checksumOf, script, serveStdio } from './dist/stdio.js'
  process.on('exit', () => {
    const data = script.createCachedData()
    writeFileSync(bytecode, Buffer.concat([checksumOf(data), data]))
  })
  await serveStdio('dist/stdio.js')`

/** The server on stdio as one file with its bytecode, since a host waits for its start. */
export async function buildStdio(options) {
  const { metafile } = await build({
    ...options,
    entryPoints: ['src/cli/stdio.ts'],
    outfile: 'dist/stdio.cjs',
    format: 'cjs',
    plugins: [leaveOutUnused, withoutRuntime],
  })
  copyFileSync('scripts/stdio-loader.js', 'dist/stdio.js')
  const { SystemRoot } = process.env
  execFileSync(process.execPath, ['--input-type=module', '--eval', REHEARSAL], {
    input: GREETING.map((request, id) => `${JSON.stringify({ jsonrpc: '2.0', id, ...request })}\n`).join(''),
    // A home with no settings.
    env: { HOME: resolve('dist'), USERPROFILE: resolve('dist'), SystemRoot },
  })
  return metafile
}
