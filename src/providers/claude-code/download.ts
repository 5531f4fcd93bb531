// Gets the Claude Agent SDK for a user who has no npm. Its licence keeps it out of the extension, so it comes from
// Anthropic's own package in the registry, as it would with npm.

import { hash, randomUUID } from 'node:crypto'
import { mkdir, open } from 'node:fs/promises'
import { dirname, posix } from 'node:path'
import { Refusal } from '../../runtime/contract/errors.ts'
import { fieldOrVariable } from '../../runtime/contract/extension-form.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { rename, rm } from '../../runtime/util/busy-files.ts'
import { orElse } from '../../runtime/util/shortage.ts'
import { filesInTarball } from '../../runtime/util/tarball.ts'
import { failOver, withLimit } from '../in-process/limited-body.ts'
import { fetchFor } from '../in-process/network.ts'
import { networkCause } from '../in-process/network-error.ts'
import { downloadedSdk, SDK, SDK_VERSION } from './install.ts'

/** The one file of the package that needs no other. It will run with the user's rights, so no registry is trusted. */
const FILE = 'package/sdk.mjs'
const SHA256 = '2ae20325f105ad00ddf77c17b51af57fcdcff5ebac2f736945bdc94173d90896'

const MAX_BYTES = 20_000_000
/** Claude Desktop gives a call 60 s. */
const TIMEOUT_MS = 40_000

const running = new Map<string, Promise<void>>()

/** Children that start together share one download. */
export function downloadSdk(registry: string, context: Context): Promise<void> {
  const key = JSON.stringify([registry, context.dataDir])
  const done = running.get(key) ?? download(registry, context).finally(() => running.delete(key))
  running.set(key, done)
  return done
}

async function download(registry: string, { env, dataDir }: Context): Promise<void> {
  const code = await fetchCode(registry, env).catch((error: unknown) => {
    throw new Refusal(
      'UNAVAILABLE',
      `Claude Code needs the Claude Agent SDK, which could not be downloaded: ${networkCause(error)}. Check the network and ${fieldOrVariable(env, 'sdk_registry')}, and call again. Or set ${fieldOrVariable(env, 'model')} and its key.`,
    )
  })
  const file = downloadedSdk(dataDir)
  const draft = `${file}.${randomUUID()}`
  await mkdir(dirname(file), { recursive: true, mode: 0o700 })
  try {
    const handle = await open(draft, 'wx', 0o600)
    await handle
      .writeFile(code)
      .then(() => handle.sync())
      .finally(() => handle.close())
    await rename(draft, file)
  } finally {
    await rm(draft, { force: true })
  }
}

async function fetchCode(registry: string, env: Context['env']): Promise<Buffer> {
  const url = `${registry.replace(/\/+$/, '')}/${SDK}/-/${posix.basename(SDK)}-${SDK_VERSION}.tgz`
  if (!/^https?:\/\/[^@/]+\//i.test(url)) throw new Error('the registry is not an https:// URL without a login')
  const response = withLimit(await fetchFor(env)(url, { signal: AbortSignal.timeout(TIMEOUT_MS) }), failOver(MAX_BYTES))
  const body = new Uint8Array(await response.arrayBuffer())
  if (!response.ok) throw new Error(`${url} answered HTTP ${response.status}`)
  // A proxy's login page comes with status 200 too.
  const code = orElse(undefined, () => filesInTarball(body).get(FILE))
  if (code && hash('sha256', code) === SHA256) return code
  throw new Error(`${url} is not the package that Anthropic published`)
}
