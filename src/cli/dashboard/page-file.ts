import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf, Refusal } from '../../runtime/contract/errors.ts'

/** `folder` is where the build put the page. */
export function readPageFile(folder: string, name: string): Buffer {
  try {
    return readFileSync(join(folder, name))
  } catch (error) {
    const fix = 'Install subagent-mcp again; in a clone, run "npm run build" and use dist/server.js.'
    throw new Refusal('UNAVAILABLE', `The page could not be read (${messageOf(error)}). ${fix}`)
  }
}
