import type { Command } from 'commander'
import type { Service } from '../runtime/contract/api.ts'
import { isSettlement, type Notice, type Settlement } from '../runtime/contract/notice.ts'
import { isFailedLanding } from '../runtime/contract/verdicts.ts'
import { IS_LIVE } from './agent-status.ts'
import { addCommand, asRoot, ctrlC, type JsonOption, resolveId } from './command.ts'
import { markRead, renderForPerson, waitForSettlements } from './outcome.ts'
import { print, writeLine } from './output.ts'
import { withPerson } from './person.ts'
import { timeoutOption, withTimeout } from './timeout.ts'

type Options = JsonOption & { any?: boolean; timeout?: number }

/** Includes agents that a host is waiting for. Their outcomes are shown here, and still reach that host. */
async function workingOrUnread(service: Service): Promise<string[]> {
  const { agentIds } = await service.wait({ until: 'all', deadline: 0, adopt: true })
  const { rows } = await service.list({ scope: 'children' })
  const working = rows.filter((row) => 'status' in row && IS_LIVE[row.status])
  return [...new Set([...agentIds, ...working.map((row) => row.agent_id)])]
}

function isFailure({ stop_reason, landing }: Settlement): boolean {
  return landing ? isFailedLanding(landing) : stop_reason !== 'completed'
}

async function wait(service: Service, ids: string[], options: Options, deadline?: number): Promise<void> {
  const named = new Set(await Promise.all(ids.map((id) => resolveId(service, id))))
  const agentIds = named.size > 0 ? [...named] : await workingOrUnread(service)
  const show = (notice: Notice): void => {
    if (!options.json) writeLine(process.stdout, `${renderForPerson(notice)}\n`)
  }
  const waiting = {
    agentIds,
    until: options.any ? ('any' as const) : ('all' as const),
    deadline,
    signal: ctrlC(),
  }
  const { notices, running, timedOut } = await withPerson(
    service,
    { agentIds, json: options.json },
    waitForSettlements(service, waiting, show),
  )
  const settlements = notices.filter(isSettlement)
  if (timedOut || settlements.some(isFailure)) process.exitCode = 1
  settlements.forEach(show)
  const rest = running.length > 0 ? `Still running: ${running.join(', ')}` : 'Nothing is left to wait for.'
  print(options, { running, timed_out: timedOut, notices }, rest)
  await markRead(service, settlements)
}

export function addWaitCommand(program: Command, entryPoint: string): void {
  addCommand(
    program,
    'wait [ids...]',
    'wait for agents and print their outcomes (default: all that are working or unread)',
  )
    .option('--any', 'return when the first one has settled')
    .addOption(timeoutOption('give up after this long, and leave them working'))
    .action((ids: string[], options: Options) =>
      withTimeout({ seconds: options.timeout, exitCode: 1 }, ({ deadline }) =>
        asRoot(entryPoint, (service) => wait(service, ids, options, deadline)),
      ),
    )
}
