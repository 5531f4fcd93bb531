// Reads Claude Code's settings files. A child loads none itself, since a repository's can run commands and the user's
// can widen the sandbox, so we hand on the parts that do neither.

import { existsSync, readFileSync, statSync } from 'node:fs'
import { basename, dirname, join, relative } from 'node:path'
import { type ParseError, parse } from 'jsonc-parser'
import * as z from 'zod'
import { claudeSettingsFile } from '../../runtime/contract/config-files.ts'
import { describeIssues, messageOf, Refusal } from '../../runtime/contract/errors.ts'
import type { Descriptor } from '../../runtime/contract/events.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { worktreeAround } from '../../runtime/git/layout.ts'
import { decode } from '../../runtime/util/decode.ts'
import { isWithin, withAncestors } from '../../runtime/util/paths.ts'
import { cloneAround } from '../clone.ts'
import { between } from '../project.ts'
import { realPathOrSelf } from '../real-path.ts'
import type { Sdk } from './sdk.ts'

const MAX_BYTES = 4 * 1024 * 1024
const PROJECT_FILES = ['settings.json', 'settings.local.json']

const list = z.array(z.string()).optional()

/** A restriction that we cannot read must not be lost, so these parts are strict. */
const content = z.looseObject({
  permissions: z.object({ deny: list, ask: list }).optional(),
  sandbox: z
    .object({
      filesystem: z.object({ denyRead: list, denyWrite: list }).optional(),
      network: z.object({ deniedDomains: list }).optional(),
    })
    .optional(),
})

const resolved = z.object({ sources: z.array(z.object({ path: z.string().optional(), settings: content })) })

export interface SettingsFile {
  kind: 'user' | 'project' | 'managed'
  path: string
  content: z.infer<typeof content>
  /** The folders that a rule's `/path` starts from. */
  anchors: string[]
}

export interface Settings {
  /** The later ones win. */
  files: SettingsFile[]
  /** The folders that a rule's `./path` starts from: each one in which a session on this project could have begun. */
  folders: string[]
}

export type Place = Pick<Descriptor, 'cwd' | 'worktree'>

export function readUserFile({ env }: Context): SettingsFile[] {
  const path = claudeSettingsFile(env)
  return readFile('user', path, [dirname(path)])
}

/** Those of a session that began in this folder. */
export function readProjectFiles(folder: string): SettingsFile[] {
  return PROJECT_FILES.flatMap((name) => readFile('project', join(folder, '.claude', name), [folder]))
}

/** Throws a `Refusal` if a file cannot be read. */
export async function readSettings(place: Place, context: Context, sdk: Sdk): Promise<Settings> {
  const groups = projectFolders(place, context)
  const project = PROJECT_FILES.flatMap((name) =>
    groups.flatMap((copies) => copies.flatMap((folder) => readFile('project', join(folder, '.claude', name), copies))),
  )
  const folders = [...new Set(groups.flat())]
  // Claude Code applies these itself, but not to our shell.
  const managed = resolved
    .parse(await sdk.resolveSettings({ cwd: place.cwd, settingSources: [] }))
    .sources.map(({ path = 'the managed settings', settings }): SettingsFile => {
      return { kind: 'managed', path, content: settings, anchors: folders }
    })
  return { files: [...readUserFile(context), ...project, ...managed], folders }
}

function checkoutAround(folder: string): string | undefined {
  return withAncestors(folder).find((each) => existsSync(join(each, '.git')))
}

/**
 * The workspace and the folders down to `cwd`. In a worktree each comes with its copies in the user's checkout, which
 * alone has the settings that are not committed, and whose files the same rules must cover.
 */
function projectFolders({ cwd, worktree }: Place, { workspace, dataDir }: Context): string[][] {
  const data = realPathOrSelf(dataDir)
  const own = worktreeAround(cwd, data)
  const workspaceTop = checkoutAround(workspace) ?? workspace
  const lenders = (cloneAround(cwd, data)?.lenders ?? []).filter((each) => basename(each) === '.git').map(dirname)
  const checkouts = own ? [...new Set([own, worktree?.checkout ?? own, ...lenders, workspaceTop])] : []
  const copiesOf = (folder: string): string[] => {
    const top = checkouts.find((each) => isWithin(each, folder))
    return top ? checkouts.map((each) => join(each, relative(top, folder))) : [folder]
  }
  const top = own ?? (isWithin(workspace, cwd) ? workspace : (checkoutAround(cwd) ?? cwd))
  const groups = [workspaceTop, workspace, ...between(top, cwd)].map(copiesOf)
  return [...new Map(groups.map((copies) => [copies[0], copies])).values()]
}

function readFile(kind: SettingsFile['kind'], path: string, anchors: string[]): SettingsFile[] {
  if (!existsSync(path)) return []
  try {
    const stats = statSync(path)
    if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error('it is not a regular file of at most 4 MB')
    const text = decode(readFileSync(path))
    const errors: ParseError[] = []
    const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true })
    if (errors[0]) throw new Error(`line ${text.slice(0, errors[0].offset).split('\n').length} is not valid JSON`)
    const { data, error } = content.safeParse(value ?? {})
    if (!data) throw new Error(describeIssues(error))
    return [{ kind, path, content: data, anchors }]
  } catch (error) {
    throw new Refusal(
      'BAD_CONFIG',
      `${path} cannot be read (${messageOf(error)}), so its deny rules could not be kept. Mend it, or move it away.`,
    )
  }
}
