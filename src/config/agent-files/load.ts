import { readFile } from 'node:fs/promises'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { AgentDefinition, Context } from '../../runtime/contract/settings.ts'
import { decode } from '../../runtime/util/decode.ts'
import { isShortage } from '../../runtime/util/errno.ts'
import { AgentFileError } from '../../runtime/util/front-matter.ts'
import { patiently } from '../../runtime/util/shortage.ts'
import { parseAgentFile } from './definition.ts'
import { type AgentFile, type FileProblem, findAgentFiles } from './folders.ts'

const MAX_BYTES = 1024 * 1024

export interface FoundAgent {
  name: string
  definition: AgentDefinition
  file: string
}

/** `names` are what its agent would be called, so that a call which names it can be told why it is missing. */
type SkippedFile = FileProblem & { names?: string[] }

const cache = new Map<string, { stamp: string; parsed: FoundAgent | SkippedFile }>()

async function read({ file, stats, dialect, name }: AgentFile, servers: string[]): Promise<FoundAgent | SkippedFile> {
  let text = ''
  try {
    if (stats.size > MAX_BYTES) throw new AgentFileError('LIMIT_EXCEEDED: It is over 1 MB. Shorten it.')
    text = decode(await patiently(() => readFile(file)))
    return { file, ...parseAgentFile(text, dialect, name, servers) }
  } catch (error) {
    if (isShortage(error)) throw error
    return {
      file,
      names: [name, ...(/^name *[:=][ "']*([^"'\r\n]{1,100})/im.exec(text)?.slice(1) ?? [])],
      message:
        error instanceof AgentFileError ? error.message : `It cannot be read (${messageOf(error)}). Mend or remove it.`,
    }
  }
}

async function readIfChanged(found: AgentFile, servers: string[]): Promise<FoundAgent | SkippedFile> {
  const { ino, size, mtimeMs, ctimeMs } = found.stats
  const stamp = [ino, size, mtimeMs, ctimeMs, ...servers].join()
  const known = cache.get(found.file)
  if (known?.stamp === stamp) return known.parsed
  const parsed = await read(found, servers)
  cache.set(found.file, { stamp, parsed })
  return parsed
}

/** The agents of the settings, then of the files. If two have the same name, ignoring case, the first wins. */
export async function loadAgents(context: Context): Promise<{ agents: FoundAgent[]; problems: SkippedFile[] }> {
  const { settings, settingsFile } = context
  const agents: FoundAgent[] = Object.entries(settings.agents).map(([name, definition]) => ({
    name,
    definition: { ...definition, defaultSandbox: definition.sandbox },
    file: settingsFile,
  }))
  const taken = new Map(agents.map(({ name, file }) => [name.toLowerCase(), file]))
  const { files, problems } = findAgentFiles(context)
  for (const found of files) {
    const parsed = await readIfChanged(found, Object.keys(settings.mcpServers))
    if ('message' in parsed) {
      problems.push(parsed)
      continue
    }
    const owner = taken.get(parsed.name.toLowerCase())
    if (owner === undefined) {
      taken.set(parsed.name.toLowerCase(), parsed.file)
      agents.push(parsed)
    } else {
      problems.push({
        file: parsed.file,
        message: `The name "${parsed.name}" is already taken by ${owner}. Rename one of them.`,
      })
    }
  }
  return { agents, problems }
}
