import { readFile } from 'node:fs/promises'
import { decode } from '../../runtime/util/decode.ts'
import { messageOf } from '../../runtime/contract/errors.ts'
import type { AgentDefinition, Context } from '../../runtime/contract/settings.ts'
import { definitionIn } from './definition.ts'
import { type AgentFile, findAgentFiles, type Problem } from './folders.ts'
import { Unusable } from './header.ts'

const MAX_BYTES = 1024 * 1024

export interface FoundAgent {
  name: string
  definition: AgentDefinition
  file: string
}

/** `names` are those that somebody may call it by. */
type LeftOut = Problem & { names?: string[] }

const readings = new Map<string, { stamp: string; reading: FoundAgent | LeftOut }>()

async function read({ file, stats, dialect, name }: AgentFile): Promise<FoundAgent | LeftOut> {
  let text = ''
  try {
    if (stats.size > MAX_BYTES) throw new Unusable('LIMIT_EXCEEDED: It is over 1 MB. Shorten it.')
    text = decode(await readFile(file))
    return { file, ...definitionIn(text, dialect, name) }
  } catch (error) {
    return {
      file,
      names: [name, ...(/^name *[:=][ "']*([^"'\r\n]{1,100})/im.exec(text)?.slice(1) ?? [])],
      message:
        error instanceof Unusable ? error.message : `It cannot be read (${messageOf(error)}). Mend or remove it.`,
    }
  }
}

async function readIfChanged(found: AgentFile): Promise<FoundAgent | LeftOut> {
  const { ino, size, mtimeMs, ctimeMs } = found.stats
  const stamp = [ino, size, mtimeMs, ctimeMs].join()
  const known = readings.get(found.file)
  if (known?.stamp === stamp) return known.reading
  const reading = await read(found)
  readings.set(found.file, { stamp, reading })
  return reading
}

/** The agents of the settings, then of the files. The first to take a name keeps it, whatever its letter case. */
export async function loadAgents(context: Context): Promise<{ agents: FoundAgent[]; problems: LeftOut[] }> {
  const { settings, settingsFile } = context
  const agents: FoundAgent[] = Object.entries(settings.agents).map(([name, definition]) => ({
    name,
    definition,
    file: settingsFile,
  }))
  const taken = new Map(agents.map(({ name, file }) => [name.toLowerCase(), file]))
  const { files, problems } = findAgentFiles(context)
  for (const found of files) {
    const reading = await readIfChanged(found)
    if ('message' in reading) {
      problems.push(reading)
      continue
    }
    const owner = taken.get(reading.name.toLowerCase())
    if (owner === undefined) {
      taken.set(reading.name.toLowerCase(), reading.file)
      agents.push(reading)
    } else {
      problems.push({
        file: reading.file,
        message: `The name "${reading.name}" is already taken by ${owner}. Rename one of them.`,
      })
    }
  }
  return { agents, problems }
}
