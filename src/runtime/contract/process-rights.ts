// Tells apart hosts that the system confines differently.

import { accessSync, constants, readFileSync, readlinkSync, statSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { errnoOf } from './errors.ts'
import { shortHash } from './ids.ts'
import type { ProcessRights } from './settings.ts'

const NAMESPACES = ['mnt', 'net', 'user', 'pid']
const VARIABLE = 'SUBAGENT_PROCESS_RIGHTS'

let measured: ProcessRights | undefined

/** A failure says as much of a process as a value does. */
function probe(look: () => unknown): string {
  try {
    return String(look())
  } catch (error) {
    return errnoOf(error) ?? ''
  }
}

function own(name: string): string {
  return probe(() => readFileSync(`/proc/self/${name}`, 'utf8'))
}

/** Hands a launched process the rights of its launcher, which it could not tell by itself where they are unknown. */
export function rightsVariable(): Record<string, string> {
  const { exact, lasting } = processRights()
  return { [VARIABLE]: `${exact} ${lasting}` }
}

export function processRights(): ProcessRights {
  const [exact, lasting] = process.env[VARIABLE]?.split(' ') ?? []
  return exact && lasting ? { exact, lasting } : (measured ??= measure())
}

function measure(): ProcessRights {
  const status = own('status')
  const lasting = [
    process.getuid?.(),
    process.umask(),
    ['/', homedir()].map((folder) => probe(() => accessSync(folder, constants.W_OK))),
    status.match(/^(NoNewPrivs|Seccomp).*/gm),
    own('uid_map'),
    /^\s*(?!lo:)\S+:/m.test(own('net/dev')),
  ]
  // Only Linux shows a process its confinement, and even there not the rules that need this flag, such as Landlock's.
  const isWhollyKnown = /^NoNewPrivs:\s0/m.test(status)
  const exact = [
    lasting,
    isWhollyKnown || process.ppid,
    status.match(/^(Gid|Groups|Cap).*/gm),
    NAMESPACES.map((name) => probe(() => readlinkSync(`/proc/self/ns/${name}`))),
    probe(() => statSync('/').ino),
    own('attr/current'),
    own('limits'),
    tmpdir(),
    // Such as a small heap.
    process.execArgv,
  ]
  return { exact: shortHash(JSON.stringify(exact)), lasting: shortHash(JSON.stringify(lasting)) }
}
