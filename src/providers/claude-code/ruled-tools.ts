// Holds the tools that we serve to the user's Claude Code rules, which Claude Code applies only to its own.

import * as z from 'zod'
import { readArguments } from '../../runtime/contract/call-arguments.ts'
import type { Launch, Tool, Turn } from '../../runtime/contract/provider.ts'
import { isWithin } from '../../runtime/util/paths.ts'
import { ellipsize, oneLine } from '../../runtime/util/text.ts'
import { orElse } from '../or-else.ts'
import { policyOf } from '../policy.ts'
import type { DenyRules } from './rules.ts'
import { withheldBy } from './withheld.ts'

/** The arguments by which any of them runs a command or reads a file. The tool itself refuses another type. */
const ruled = z.object({
  command: z.string().optional().catch(undefined),
  check: z.string().optional().catch(undefined),
  files: z.array(z.string()).catch([]),
})

export function heldToRules(tools: Tool[], rules: DenyRules, launch: Launch, turn: Turn): Tool[] {
  const { descriptor, sandbox, context } = launch

  async function firstDenied(given: z.infer<typeof ruled>): Promise<{ what: string; why: string } | undefined> {
    const command = given.command ?? given.check
    const why = command && rules.whyNoCommand(command)
    if (why) return { what: command, why }
    if (given.files.length === 0) return undefined
    const { unreadable } = await withheldBy(rules, turn.signal)
    const policy = policyOf({ cwd: descriptor.cwd, sandbox, context })
    const isDenied = (file: string): boolean => unreadable.some((path) => isWithin(path, policy.read(file).path))
    const file = given.files.find((each) => orElse(false, () => isDenied(each)))
    return file === undefined
      ? undefined
      : { what: file, why: `The user's settings deny reading ${file}. Leave it out.` }
  }

  return tools.map((tool) => ({
    ...tool,
    async call(input, call) {
      const denied = await firstDenied(ruled.parse(readArguments(tool, input).value))
      if (!denied) return tool.call(input, call)
      turn.record({ type: 'denied', what: ellipsize(oneLine(`${tool.name} ${denied.what}`), 300) })
      return { text: denied.why, isError: true }
    },
  }))
}
