import * as z from 'zod'
import { type Definition, describeStatus, listOrder, type Row } from '../runtime/contract/api.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { describeSteps } from '../runtime/contract/run-progress.ts'
import { minuteOf } from '../runtime/util/day.ts'
import { allHandled } from '../runtime/util/exhaustive.ts'
import { ellipsize, oneLine } from '../runtime/util/text.ts'
import { nextPage, offsetOf } from './cursor.ts'
import { type DraftResult, defineTool } from './definition.ts'

const PAGE = 100
const DESCRIPTION_CHARS = 300

function renderRow(row: Row): string {
  if ('diagnostic' in row) return `${row.agent_id} cannot be read: ${row.diagnostic}`
  const relations = [row.parent_id && `child of ${row.parent_id}`, row.has_children && 'has children'].filter(Boolean)
  const updated = row.updated_at === undefined ? [] : [`updated ${minuteOf(new Date(row.updated_at))}`]
  return [
    `${row.agent_id} ${JSON.stringify(row.label)}`,
    describeStatus(row),
    row.provider,
    ...(row.steps ? [`steps (${describeSteps(row.steps)})`] : []),
    ...(row.steps && row.status === 'done' ? ['resume_from runs it again'] : []),
    ...relations,
    ...updated,
  ].join(', ')
}

function renderDefinition({ kind, name, description }: Definition): string {
  return `${kind} ${JSON.stringify(name)}: ${JSON.stringify(description)}`
}

function paged<Item>(
  items: Item[],
  render: (item: Item) => string,
  cursorAfter: (shown: Item[]) => string | undefined,
): DraftResult {
  return {
    size: items.length,
    body({ size }) {
      const shown = items.slice(0, size)
      const more = nextPage(cursorAfter(shown))
      return {
        text: [...shown.map(render), ...more.lines].join('\n') || 'No agents.',
        structured: { agents: shown, ...more.field },
      }
    },
  }
}

export const listAgents = defineTool({
  name: 'list_agents',
  title: 'List subagents',
  description:
    'List your agents (sa_…), including those of earlier conversations in this workspace. Status: running; idle (waits on its own children); ready (settled, and send_message continues it). It starts no agent, and is not for polling: use wait_agent.',
  input: z.object({
    scope: z
      .enum(['children', 'descendants', 'definitions'])
      .optional()
      .describe('Default children. "definitions" lists providers, named agents and models.'),
    query: z.string().optional().describe('Text to find in labels, prompts and answers.'),
    order: listOrder.optional().describe('By creation. Default oldest.'),
    cursor: z.string().optional().describe('The next_cursor of the page before.'),
  }),
  output: { agents: z.array(z.looseObject({})), next_cursor: z.string().optional() },
  readOnly: true,
  async run({ scope = 'children', query, order, cursor, ...rest }, { service, signal }) {
    allHandled(rest)
    if (scope !== 'definitions') {
      // The default is not sent, since a runtime of release 0.1.0 knows no order.
      const asked = { scope, query, order: order === 'newest' ? order : undefined }
      const { rows, more } = await service.list({ ...asked, after: cursor, limit: PAGE }, signal)
      return paged(rows, renderRow, (shown) =>
        more || shown.length < rows.length ? shown.at(-1)?.agent_id : undefined,
      )
    }
    if (order === 'newest') throw new Refusal('INVALID_ARGUMENT', 'Definitions have no age. Leave order out.')
    const offset = offsetOf(cursor)
    const words = query?.trim().toLowerCase() ?? ''
    const found = (await service.definitions({})).filter(({ name, description }) =>
      `${name} ${description}`.toLowerCase().includes(words),
    )
    const page = found
      .slice(offset, offset + PAGE)
      .map((each) => ({ ...each, description: ellipsize(oneLine(each.description), DESCRIPTION_CHARS) }))
    return paged(page, renderDefinition, ({ length }) =>
      offset + length < found.length ? String(offset + length) : undefined,
    )
  },
})
