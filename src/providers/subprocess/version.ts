// Checks that an external program is new enough.

import { statSync } from 'node:fs'
import { dirname } from 'node:path'
import { Refusal } from '../../runtime/contract/errors.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { ellipsize, head, oneLine } from '../../runtime/util/text.ts'
import type { Command, Product } from './program.ts'
import { describeExit, spawnWatched } from './spawn.ts'

const TIMEOUT_SECONDS = 20

const versions = new Map<string, Promise<string>>()

export function isOlder(version: string, other: string): boolean {
  return version.localeCompare(other, 'en', { numeric: true }) < 0
}

/** A sentence to append to what `doctor` says of a version that is accepted. Empty unless it is older than `tested`. */
export function olderThanTested(version: string, tested: string, product: Product): string {
  return isOlder(version, tested)
    ? ` ${version} is older than tested (${tested}): if it fails, ${product.install}.`
    : ''
}

/**
 * Returns the program's version, or throws a `Refusal` if it is below `minimum`. Cached until the program's file
 * changes.
 */
export async function checkVersion(command: Command, product: Product, minimum: string): Promise<string> {
  const { ino, size, ctimeMs } = statSync(command.path)
  const key = JSON.stringify([command.path, command.args, ino, size, ctimeMs])
  const pending = versions.get(key) ?? askVersion(command, product)
  versions.set(key, pending)
  try {
    const version = await pending
    if (!isOlder(version, minimum)) return version
    throw new Refusal(
      'NO_PROVIDER',
      `${command.path} is version ${version}, and ${minimum} or later is needed. To update it, ${product.install}.${command.otherFix ?? ''}`,
    )
  } catch (error) {
    // Do not cache a failure: the file may be a shim, which an update leaves unchanged.
    versions.delete(key)
    throw error
  }
}

async function askVersion({ provider, path, args, env, otherFix = '' }: Command, product: Product): Promise<string> {
  const program = spawnWatched(path, [...args, '--version'], { cwd: dirname(path), env })
  let printed = ''
  program.stdout.setEncoding('utf8').on('data', (text: string) => (printed = head(printed + text, 1000)))
  program.stdin.end()
  const exit = await withTimeout(TIMEOUT_SECONDS * 1000, program.exited)
  await program.kill()
  const version = /\d+\.\d+\.\d+/.exec(printed)?.[0]
  if (exit?.code === 0 && version) return version
  let what = `printed no version but "${ellipsize(oneLine(printed), 200)}"`
  if (exit?.code !== 0) what = exit ? describeExit(exit, program.stderrTail()) : `was silent for ${TIMEOUT_SECONDS} s`
  throw new Refusal(
    'NO_PROVIDER',
    `Check providers.${provider}.command in the settings, or ${product.install}.${otherFix} Run with --version, ${path} ${what}`,
  )
}
