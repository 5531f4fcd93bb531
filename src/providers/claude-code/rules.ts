// The user's deny rules. An `ask` rule is one too, since a person approves only folders and hosts.

import { existsSync } from 'node:fs'
import { join, parse, sep } from 'node:path'
import type { Grants } from '../../runtime/contract/sandbox.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { matchesWildcards } from '../../runtime/util/spelling.ts'
import type { Withheld } from '../policy.ts'
import type { Settings, SettingsFile } from './settings-files.ts'

export interface PathRule {
  access: 'read' | 'write'
  /** A folder, whose name is no pattern. */
  base: string
  /** The patterns of the names below it, in which `**` is any number of folders. It covers all that is in a match. */
  names: string[]
  /** The rule as it was written, if it holds at any depth of the project. */
  relative?: string
}

interface Rule {
  text: string
  tool: string
  /** What stands in brackets after the tool. */
  argument?: string
  file: SettingsFile
}

const ACCESS_BY_TOOL = new Map<string, PathRule['access']>([
  ['Read', 'read'],
  ['Edit', 'write'],
  ['Write', 'write'],
])

const TOOL_BY_ACCESS = { read: 'Read', write: 'Edit' }

export class DenyRules {
  readonly paths: PathRule[]
  readonly notes: string[]
  private readonly rules: Rule[]
  private readonly projectFolders: string[]

  /** `opened` gives the other folders that the child may write in. */
  constructor(
    { files, folders }: Settings,
    home: string,
    private readonly opened: () => string[] = () => [],
  ) {
    const all = files.flatMap((file) => textsOf(file).map((text) => parseRule(text, file)))
    // All rules reach Claude Code as one list, where a repository's exception would also undo a rule of the user's.
    const exceptions = all.filter(({ tool, argument }) => ACCESS_BY_TOOL.has(tool) && argument?.startsWith('!'))
    this.notes = exceptions.map(({ text, file }) => `It ran without the exception ${text} of ${file.path}.`)
    this.rules = all.filter((rule) => !exceptions.includes(rule))
    this.projectFolders = folders
    this.paths = this.rules.flatMap((rule) => pathRulesOf(rule, folders, home))
  }

  /** The folders that the child's files lie in. */
  get folders(): string[] {
    return [...this.projectFolders, ...this.opened()]
  }

  /**
   * With absolute paths, since the rules no longer come from their files. But given such a path with `**` in it, its sandbox would
   * search all of the project for each command, and hide a part of many packages. So a rule for any depth stays as it is,
   * and `found` names what it covers. Whole tools are left to `whyNoTool`.
   */
  forClaude(found: Withheld): string[] {
    const exactly = (access: PathRule['access'], paths: string[]): string[] =>
      paths.filter((path) => existsSync(path)).map((base) => spell({ access, base, names: [] }))
    const others = this.rules.filter(({ tool, argument }) => argument !== undefined && !ACCESS_BY_TOOL.has(tool))
    return [
      ...new Set([
        ...this.paths.map((rule) => rule.relative ?? spell(rule)),
        ...exactly('read', found.unreadable),
        ...exactly('write', found.unwritable),
        ...others.map(({ text }) => text),
      ]),
    ]
  }

  /** `tool` is Claude Code's name for it. */
  whyNoTool(tool: string): string | undefined {
    const names = [tool, ...(tool === 'Write' ? ['Edit'] : []), ...(/^mcp__.+?(?=__)/.exec(tool) ?? [])]
    const covers = (rule: Rule): boolean => names.some((name) => matchesWildcards(rule.tool, name))
    return refusalBy(this.rules.find((rule) => rule.argument === undefined && covers(rule)))
  }

  /** Stricter than Claude Code, which parses a command: here a rule's words may stand anywhere in it. */
  whyNoCommand(command: string): string | undefined {
    const words = [...wordsOf(asNamed(command)), ';']
    const texts = [words, words.map((word) => word.slice(word.lastIndexOf('/') + 1))].map((all) => ` ${all.join(' ')} `)
    const covers = (argument: string): boolean => {
      const prefix = argument.replace(/[: ]\*$/, '')
      const pattern = `* ${wordsOf(asNamed(prefix)).join(' ')} ${prefix === argument ? '; ' : ''}*`
      return texts.some((text) => matchesWildcards(pattern, text))
    }
    const rules = ['Bash', ...(process.platform === 'win32' ? ['PowerShell'] : [])].flatMap((tool) =>
      this.argumentsFor(tool),
    )
    return this.whyNoTool('Bash') ?? refusalBy(rules.find(({ argument }) => covers(argument)))
  }

  /** Our proxy has no list of exceptions, so a pattern is refused whole if it covers a denied host. */
  whyNoDomain(pattern: string): string | undefined {
    const covers = ({ argument }: Required<Rule>): boolean =>
      argument.startsWith('domain:') && overlap(pattern, argument.slice('domain:'.length))
    return refusalBy(this.argumentsFor('WebFetch').find(covers))
  }

  allowedOf({ write, domains }: Grants): Grants {
    return { write: [...write], domains: domains.filter((domain) => !this.whyNoDomain(domain)) }
  }

  whyNoSkill(name: string): string | undefined {
    const covers = (argument: string): boolean => matchesWildcards(argument.replace(/^\/|[: ]\*$/g, ''), name)
    return this.whyNoTool('Skill') ?? refusalBy(this.argumentsFor('Skill').find(({ argument }) => covers(argument)))
  }

  private argumentsFor(tool: string): Required<Rule>[] {
    return this.rules.filter((rule): rule is Required<Rule> => rule.tool === tool && rule.argument !== undefined)
  }
}

function overlap(...patterns: [string, string]): boolean {
  const [a = '', b = ''] = patterns.map((each) => each.toLowerCase().replace(/\.?(:\d+)?$/, ''))
  return matchesWildcards(a, b) || matchesWildcards(b, a)
}

function refusalBy(rule: Rule | undefined): string | undefined {
  return rule && `The rule ${rule.text} in ${rule.file.path} forbids this, or needs an approval that nobody can give.`
}

/** With what the file closes in Claude Code's sandbox, where `/path` is absolute and `./path` is the file's. */
function textsOf({ content: { permissions, sandbox } }: SettingsFile): string[] {
  const asRule = (written: string): string => {
    const path = withSlashes(written)
    return path.startsWith('~') ? path : `/${path.replace(/^\.\/|^\/(?=\/)/, '')}`
  }
  return [
    ...(permissions?.deny ?? []),
    ...(permissions?.ask ?? []),
    ...(sandbox?.filesystem?.denyRead ?? []).map((path) => `Read(${asRule(path)})`),
    ...(sandbox?.filesystem?.denyWrite ?? []).map((path) => `Edit(${asRule(path)})`),
    ...(sandbox?.network?.deniedDomains ?? []).map((domain) => `WebFetch(domain:${domain})`),
  ]
}

function parseRule(text: string, file: SettingsFile): Rule {
  const [, tool = text.trim(), argument] = /^([^(]+)\((.*)\)$/s.exec(text.trim()) ?? []
  return { text, tool, argument: argument === '*' || argument === '' ? undefined : argument, file }
}

/** Claude Code writes C:\Users as //c/Users, and people write either. */
function withSlashes(path: string): string {
  if (sep === '/' || !/^([a-z]:[\\/]|(~|\.\.?)\\)/i.test(path)) return path
  return path.replaceAll('\\', '/').replace(/^([a-z]):/i, '//$1')
}

function pathRulesOf({ tool, argument: written, file }: Rule, folders: string[], home: string): PathRule[] {
  const access = ACCESS_BY_TOOL.get(tool)
  if (!access || written === undefined) return []
  const argument = withSlashes(written)
  const names = argument
    .replace(/^~(?=\/|$)/, '')
    .replace(/(?<=[^/.])\/\*\*$/, '')
    .split('/')
    .filter((name) => name !== '' && name !== '.')
  const under = (bases: string[], given = names): PathRule[] => {
    const ups = given.findIndex((name) => name !== '..')
    const rest = ups < 0 ? [] : given.slice(ups)
    return bases.map((base) => ({
      access,
      base: join(base, ...given.slice(0, given.length - rest.length)),
      names: rest,
    }))
  }
  const drive = sep === '/' ? undefined : /^\/\/([a-z]):?(\/|$)/i.exec(argument)?.[1]
  if (drive) return under([`${drive.toUpperCase()}:\\`], names.slice(1))
  if (argument.startsWith('//')) return under([...new Set([...folders, home].map((folder) => parse(folder).root))])
  if (/^~(\/|$)/.test(argument)) return under([home])
  if (argument.startsWith('/')) return under(file.anchors)
  if (names.length !== 1 && names[0] !== '**') return under(folders)
  // As in a .gitignore, a single name holds at any depth.
  const outermost = folders.filter((folder) => !folders.some((other) => other !== folder && isWithin(other, folder)))
  const relative = `${TOOL_BY_ACCESS[access]}(${argument})`
  return under(outermost, names[0] === '**' ? names : ['**', ...names]).map((rule) => ({ ...rule, relative }))
}

function spell({ access, base, names }: PathRule): string {
  const drive = /^[a-z](?=:)/i.exec(base)?.[0].toLowerCase()
  const folders = base.slice(parse(base).root.length).split(sep)
  // Its sandbox takes no escapes, so "any character" stands for one that a pattern would misread.
  const path = [drive, ...folders.map((name) => name.replace(/[*[\]\\]/g, '?')), ...names].filter(Boolean).join('/')
  return `${TOOL_BY_ACCESS[access]}(//${path})`
}

/** macOS and Windows find a program whatever the case of its name. Windows also takes `git.exe` for `git`. */
function asNamed(command: string): string {
  if (process.platform === 'linux') return command
  const folded = command.toLowerCase()
  return process.platform === 'win32' ? folded.replaceAll('\\', '/').replace(/\.(exe|cmd|bat|ps1)\b/g, '') : folded
}

/** Without quotes, and with `;` for whatever ends a command. */
function wordsOf(command: string): string[] {
  return command
    .replace(/\\\n|["'\\]/g, '')
    .replace(/\d?[<>]|[;&|()`\n]/g, ' ; ')
    .split(/\s+/)
    .filter(Boolean)
}
