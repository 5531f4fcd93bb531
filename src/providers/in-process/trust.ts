// The certificate authorities that a connection's environment adds to those bundled with Node.

import { readFileSync } from 'node:fs'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { Environment } from '../../runtime/util/environment.ts'

export interface Trust {
  /** As PEM. */
  authorities: string[]
  /** Why a variable added none, with the fix. One left over from another tool is common, so it fails no request. */
  problem?: string
}

const FILE_VARIABLES = ['NODE_EXTRA_CA_CERTS', 'SSL_CERT_FILE']
export const TRUST_VARIABLES = [...FILE_VARIABLES, 'NODE_USE_SYSTEM_CA']

const byEnv = new WeakMap<Environment, Trust>()

export function setsTrust(env: Environment): boolean {
  return TRUST_VARIABLES.some((name) => env[name])
}

/** Read once for each connection, so that a renewed file counts from the next one on. */
export function trustOf(env: Environment): Trust {
  const known = byEnv.get(env)
  if (known) return known
  const sources = FILE_VARIABLES.flatMap((name) => (env[name] ? fromFile(name, env[name]) : []))
  if (env.NODE_USE_SYSTEM_CA === '1') sources.push(fromSystem())
  const trust = {
    authorities: sources.flatMap(({ authorities }) => authorities),
    problem: sources.find(({ problem }) => problem)?.problem,
  }
  byEnv.set(env, trust)
  return trust
}

function fromFile(variable: string, path: string): Trust {
  const unusable = (why: string): Trust => ({
    authorities: [],
    problem: `${variable} names a file that ${why}. Set it to the absolute path of a PEM file`,
  })
  try {
    const authorities = readFileSync(path, 'utf8').match(
      /-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g,
    )
    return authorities ? { authorities } : unusable(`holds no PEM certificate (${path})`)
  } catch (error) {
    return unusable(`cannot be read (${messageOf(error)})`)
  }
}

function fromSystem(): Trust {
  const tls: { rootCertificates: unknown; getCACertificates?(store: 'system'): string[] } =
    process.getBuiltinModule('tls')
  if (tls.getCACertificates) return { authorities: tls.getCACertificates('system') }
  return { authorities: [], problem: 'NODE_USE_SYSTEM_CA needs Node 22.15 or later. Use that, or NODE_EXTRA_CA_CERTS' }
}
