// Builds the extension, and installs and runs it as Claude Desktop is reported to.
import { execFile } from 'node:child_process'
import { chmodSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import { cp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, parse } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { getMcpConfigForManifest, unpackExtension } from '@anthropic-ai/mcpb'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { withFoldedNames } from '../../src/runtime/util/environment.ts'
import { callerOf } from '../support/mcp-host.ts'
import { userEnvironment } from '../support/system.ts'
import type { World } from '../support/world.ts'

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url))
const LOADER = fileURLToPath(new URL('loader.cjs', import.meta.url))
const MCP_APPS = { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } }

/** What `npm run mcpb` makes of the present `dist`, for all tests of a file. Only with `isPacked` is there an archive. */
export function builtExtension({ isPacked = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'sa-mcpb-'))
  const [archive, files] = [join(folder, 'subagents.mcpb'), join(folder, 'files')]
  // A test that forgets to name its own registry reaches none.
  const env = { ...process.env, npm_config_registry: 'http://127.0.0.1:1/' }
  const args = ['--import', 'tsx', 'scripts/mcpb.js', ...(isPacked ? [archive] : ['--unpacked', files])]
  beforeAll(async () => {
    await promisify(execFile)(process.execPath, args, { cwd: CHECKOUT, env })
    if (isPacked) expect(await unpackExtension({ mcpbPath: archive, outputDir: files, silent: true })).toBe(true)
  }, 300_000)
  afterAll(() => rmSync(folder, { recursive: true, force: true }))
  return { archive, files }
}

export interface Launch {
  answers?: Record<string, string | boolean>
  env?: Record<string, string>
  /** The command that runs the loader. */
  node?: string[]
}

export function desktopOf(world: World, files: string) {
  const folder = join(world.home, 'Claude Extensions', 'subagents')
  const app = world.write(join(world.root, 'Claude.app', 'Claude Helper'), '#!/bin/sh\necho "$@" >> "$0.started"\n')
  chmodSync(app, 0o755)

  return {
    folder,
    wasStartedAsNode: () => existsSync(`${app}.started`),
    remove: () => rmSync(folder, { recursive: true }),
    async install() {
      await cp(files, folder, { recursive: true })
      const paths = readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((path) => join(folder, path))
      for (const path of paths) chmodSync(path, statSync(path).isDirectory() ? 0o700 : 0o600)
    },
    async open({ answers, env, node = [process.execPath] }: Launch = {}) {
      const config = await getMcpConfigForManifest({
        manifest: JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8')),
        extensionPath: folder,
        systemDirs: {},
        pathSeparator: '/',
        userConfig: { folder: world.workspace, data_folder: world.dataDir, ...answers },
      })
      // Only this command gets the application's own Node.
      expect(config?.command).toBe('node')
      const transport = new StdioClientTransport({
        command: node[0],
        args: [...node.slice(1), LOADER, app, ...(config?.args ?? [])],
        // The transport adds this process's PATH, which on Windows would win over a Path.
        env: withFoldedNames({ ...userEnvironment(world.home), ...config?.env, ...env }),
        cwd: parse(world.root).root,
      })
      const client = new Client({ name: 'claude-ai', version: '0.1.0' }, { capabilities: { extensions: MCP_APPS } })
      await client.connect(transport)
      onTestFinished(() => client.close())
      const { tools } = await client.listTools()
      return { client, tools, call: callerOf(client), quit: () => client.close() }
    },
  }
}

/** The form of a user whose model is the scripted one. */
export function scriptedAnswers(world: World) {
  return { model: 'anthropic/scripted', key: 'dummy-from-the-form', base_url: world.model.url }
}
