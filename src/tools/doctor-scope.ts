// Gives a host's list_agents the scope "doctor", for users who have no terminal to run that command in.
import { asRefusal } from '../runtime/contract/errors.ts'
import type { Tool, ToolResult } from '../runtime/contract/provider.ts'
import { isRecord } from '../runtime/util/is-record.ts'
import { abridge } from '../runtime/util/text.ts'

const SCOPE = 'doctor'
const ALL_CHARS = 8000
const FIRST = ['failure', 'warning']

/** Undefined while the checks are still running. A later call gets their findings. */
export type Doctor = () => Promise<{ check: string; status: string; message: string }[] | undefined>

async function findingsOf(doctor: Doctor): Promise<ToolResult> {
  const found = await doctor()
  const urgent = FIRST.flatMap((wanted) => found?.filter(({ status }) => status === wanted) ?? [])
  const rest = found?.filter(({ status }) => !FIRST.includes(status)) ?? []
  const lines = [...urgent, ...rest].map(({ status, check, message }) => {
    const room = Math.max(300, ALL_CHARS / (FIRST.includes(status) ? 2 * urgent.length : 2 * rest.length))
    // Quoted, so that a line of another program's output cannot look like a finding.
    return `${status} ${check}: ${JSON.stringify(abridge(message, Math.floor(room)))}`
  })
  const next = found
    ? 'Tell the user each failure and warning, with its fix.'
    : 'The checks are still running. Call again for their findings.'
  return { text: [...lines, next].join('\n'), structured: { agents: [], notices: [], notes: lines, next } }
}

/** It goes round the dispatcher, which refuses every call while the settings or the workspace are broken. */
export function withDoctorScope<Served extends Tool>(tool: Served, doctor: Doctor): Served {
  // Our own schema, and this runs for each call of any tool.
  const properties = tool.inputSchema.properties as { scope: { enum: string[]; description: string } }
  const scope = {
    ...properties.scope,
    enum: [...properties.scope.enum, SCOPE],
    description: `${properties.scope.description} "${SCOPE}" checks the setup.`,
  }
  const call: Tool['call'] = async (input, given) => {
    const asked = isRecord(input) ? input.scope : undefined
    if (typeof asked !== 'string' || asked.trim().toLowerCase() !== SCOPE) return tool.call(input, given)
    return findingsOf(doctor).catch((error) => ({ text: asRefusal(error).message, isError: true }))
  }
  return { ...tool, inputSchema: { ...tool.inputSchema, properties: { ...properties, scope } }, call }
}
