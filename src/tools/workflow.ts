import * as z from 'zod'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { parseJson } from '../runtime/util/lines.ts'
import { defineTool } from './definition.ts'
import { finishStart, receiptOutput } from './receipt.ts'

const input = z.object({
  script: z.string().optional().describe('A JavaScript body with top-level await and return. At most 512 KB.'),
  name: z.string().optional().describe('In place of script: one saved in .claude/workflows.'),
  args: z.unknown().optional(),
  resume_from: z
    .string()
    .optional()
    .describe('The id of an earlier run. Only calls that are new, changed or failed run again.'),
  description: z.string().optional().describe('A label of a few words.'),
  run_in_background: z.boolean().optional().describe('Return the id at once.'),
})

/** Some hosts send a list or an object as its JSON. */
function decoded(args: unknown): unknown {
  return typeof args === 'string' && /^\s*[[{]/.test(args) ? (parseJson(args) ?? args) : args
}

export const workflow = defineTool({
  name: 'workflow',
  title: 'Run a workflow of subagents',
  description: `Run a script that coordinates many agents: a map and reduce, or plan, implement, review and land. Only its return value comes back, as "structured", with the failures. It is an agent like any other, and survives restarts. The script has no files, network, clock or randomness, only:
agent(prompt, options): the child's text, its value under schema, or null if it failed. options: any argument of subagent, and label, phase, schema.
subagent(prompt, options): the whole settlement (agent_id, stop_reason, output, structured, check), for send_message(child, text), land_agent(child, options) and the option base.
parallel(thunks), pipeline(items, ...stages): a stage gets (previous, item, index), with no barrier between stages. A throw gives null.
glob(pattern), phase(title), log(text), args. Await every call.
Example: const notes = await pipeline(await glob('src/**/*.ts'), (f) => agent('Review ' + f)); return agent('Merge:\\n' + notes.join('\\n'))`,
  input,
  // Some model APIs refuse a property that has no type.
  advertised: input.extend({ args: z.looseObject({}).optional().describe("The script's args.") }),
  output: receiptOutput,
  readOnly: false,
  showsView: true,
  takesKey: true,
  async run({ script, name, args, resume_from, description, run_in_background, ...rest }, call) {
    allHandled(rest)
    const request = { script, name, args: decoded(args), resumeFrom: resume_from, label: description }
    const receipt = await call.service.workflow({ ...request, callId: call.callId, origin: call.origin }, call.signal)
    return finishStart(receipt, run_in_background, call)
  },
})
