// Finds the questions and the requests for access that hold a command's agents up.
import { randomUUID } from 'node:crypto'
import { describeAccess, quoteWords } from '../runtime/contract/access-text.ts'
import type { OpenRequest, Replies, Service } from '../runtime/contract/api.ts'
import type { Report } from '../runtime/contract/notice.ts'
import { quote } from '../runtime/util/text.ts'
import { withDescendants } from './activity.ts'
import { commandLine } from './command.ts'
import type { Text } from './output.ts'

/** The command's own wait resumes what it can, which takes a moment. */
const RESUMES_WITHIN_MS = 2000

export interface Need {
  id: string
  /** What is asked, and the command that answers it. */
  text: Text
  /** For a terminal. It holds nothing that an agent wrote. Absent where nothing can be typed. */
  prompt?: string
  /** What a command answers by itself when nobody else does. Only a person answers a request for access. */
  defaultAnswer?: string
  /** False if the line is no answer. */
  answer(line: string): Promise<boolean>
}

function questionNeed(service: Service, { notice_id, agent_id: agentId, output }: Report): Need {
  return {
    id: notice_id,
    text: [
      ['yellow', `${agentId} waits for an answer:`],
      `\n${quote(output)}\nTo answer: ${commandLine(`send ${agentId} "..."`)}`,
    ],
    prompt: `Your answer to ${agentId}`,
    defaultAnswer: 'Nobody is here to answer. Use your own judgement, and say in your final answer what you assumed.',
    async answer(message) {
      await service.send({ agentId, message, callId: randomUUID() })
      return true
    },
  }
}

async function serverNeed(service: Service, agentId: string): Promise<Need> {
  const { rows } = await service.list({ scope: 'children', all: true })
  const stop = commandLine(`stop ${agentId}`)
  const goOn = rows.some((row) => row.agent_id === agentId && 'steps' in row)
    ? `${stop}, then ${commandLine(`workflow --resume-from ${agentId}`)}`
    : `${commandLine(`send ${agentId} "Go on."`)}. To end it: ${stop}`
  return {
    id: `${agentId} server`,
    text: [
      ['yellow', `${agentId} was cut off, and waits for a server with the keys and rights that it ran with.`],
      `\nStart its host again. To go on with this terminal's: ${goOn}`,
    ],
    answer: async () => false,
  }
}

function accessNeed(service: Service, request: OpenRequest): Need {
  const { request_id: requestId, agent_id, reason } = request
  const { action, target } = describeAccess(request)
  return {
    id: requestId,
    text: [
      ['yellow', `${agent_id} waits for approval to ${action} `],
      ['bold', target],
      `\nIts reason: ${quoteWords(reason)}`,
      `\nTo answer: ${commandLine(`approve ${requestId}`)}, or ${commandLine(`deny ${requestId}`)}`,
    ],
    prompt: `Approve ${requestId}? (yes or no)`,
    async answer(line) {
      const granted = /^y(es)?$/i.test(line)
      if (!granted && !/^no?$/i.test(line)) return false
      await service.decide({ requestId, granted, by: 'command', callId: randomUUID() })
      return true
    },
  }
}

/** Gives an agent's latest question, read from its log: the notice may belong to a host, or be read already. */
function questionReader(service: Service): (agentId: string) => Promise<Report | undefined> {
  const read = new Map<string, { offset: number; question?: Report; isNested?: boolean }>()
  return async (agentId) => {
    const known = read.get(agentId) ?? { offset: 0 }
    read.set(agentId, known)
    for (;;) {
      const { events, offset } = await service.events({ agentId, offset: known.offset })
      // Only its parent may answer a grandchild.
      if (offset === known.offset) return known.isNested ? undefined : known.question
      known.offset = offset
      for (const event of events) {
        if (event.type === 'header') known.isNested = event.ancestors.length > 0
        if (event.type === 'reported' && event.notice.question) known.question = event.notice
      }
    }
  }
}

/** Each call of the result gives what is open now. */
export function needsOf(service: Service, agentIds: string[]): () => Promise<Need[]> {
  const questionOf = questionReader(service)
  const isOurs = new Map<string, boolean>()
  const unservedSince = new Map<string, number>()
  const isLongUnserved = ({ agentId, waitingFor }: Replies['collect']['running'][number]): boolean => {
    if (waitingFor !== 'server') unservedSince.delete(agentId)
    else if (!unservedSince.has(agentId)) unservedSince.set(agentId, Date.now())
    return Date.now() - (unservedSince.get(agentId) ?? Infinity) > RESUMES_WITHIN_MS
  }
  return async () => {
    // A command inside an agent may see no requests, and still has questions to deal with.
    const seen = service.approvals({}).catch(() => ({ requests: [] }))
    const [{ running }, { requests }] = await Promise.all([service.collect({ about: agentIds }), seen])
    const asking = running.filter(({ waitingFor }) => waitingFor === 'answer')
    const questions = await Promise.all(asking.map(({ agentId }) => questionOf(agentId)))
    if (requests.some(({ agent_id }) => !isOurs.has(agent_id))) {
      const trees = (await Promise.all(running.map(({ agentId }) => withDescendants(service, agentId)))).flat()
      for (const { agent_id } of requests) isOurs.set(agent_id, trees.includes(agent_id))
    }
    return [
      ...questions.flatMap((question) => (question ? [questionNeed(service, question)] : [])),
      ...requests.flatMap((request) => (isOurs.get(request.agent_id) ? [accessNeed(service, request)] : [])),
      ...(await Promise.all(running.filter(isLongUnserved).map(({ agentId }) => serverNeed(service, agentId)))),
    ]
  }
}
