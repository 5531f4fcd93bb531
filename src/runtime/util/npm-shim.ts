// Reads the `.cmd` files by which npm, pnpm and Yarn start a package's program on Windows.

import { join } from 'node:path'

export interface Shim {
  target: string
  /** Present if Node runs the target. */
  nodeFlags?: string[]
  nodePath?: string
}

const NODE = String.raw`"%_prog%"|"%NODE_EXE%"|"%~dp0\\node\.exe"|node`
const BESIDE = String.raw`(?:%~dp0|%dp0%)\\([^"%]+)`
const START = new RegExp(
  String.raw`^(?:endLocal & .* & )?(?:(${NODE}) +((?:-\S+ +)*))?"(?:${BESIDE}|%(NP[MX]_CLI_JS)%)" +%\*$`,
  'i',
)
/** What a generated shim has besides. A file with any other line is a person's own, and does more than we would. */
const BOILERPLATE = new RegExp(
  `^(${[
    String.raw`|:.*|ECHO OFF|GOTO start|EXIT /b.*|(SET|END)LOCAL|CALL :find_dp0|\)( ELSE \()?|IF (NOT )?(EXIST|DEFINED) .*\(`,
    String.raw`SET "?(dp0|PATHEXT|NODE_PATH|NODE_EXE|NP[MX]_\w+_JS)=.*|SET "_prog=(%dp0%\\node\.exe|node)"|FOR /F .*%NODE_EXE%.*`,
  ].join('|')})$`,
  'i',
)

/** Undefined for any other batch file. `folder` is where it lies. */
export function readShim(text: string, folder: string): Shim | undefined {
  const lines = text.split(/\r?\n/).map((line) => line.trim().replace(/^@/, ''))
  const starts = lines.filter((line) => !BOILERPLATE.test(line)).map((line) => START.exec(line))
  const [start] = starts
  // pnpm writes the line twice, for the Node beside it and for that of the PATH.
  if (!start || starts.some((each) => !each || each[3] !== start[3])) return undefined
  const [, node, flags = '', named, script] = start
  const target = named ?? new RegExp(`SET "${script}=${BESIDE}"`, 'i').exec(text)?.[1]
  if (target === undefined) return undefined
  return {
    target: join(folder, ...target.split('\\')),
    nodeFlags: node === undefined ? undefined : flags.split(' ').filter(Boolean),
    nodePath: /SET "NODE_PATH=([^"%]+)"/i.exec(text)?.[1],
  }
}
