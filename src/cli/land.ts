import { randomUUID } from 'node:crypto'
import { type Command, Option } from 'commander'
import { type LandOptions, landOptions } from '../runtime/contract/api.ts'
import { Refusal } from '../runtime/contract/errors.ts'
import { renderLandingOutcome, renderNotice } from '../runtime/contract/notice-text.ts'
import { landingOutcomeOf } from '../runtime/contract/notice.ts'
import { isFailedLanding } from '../runtime/contract/verdicts.ts'
import { addCommand, asRoot, ctrlC, type JsonOption, resolveId } from './command.ts'
import { markRead, watchUntilSettled } from './outcome.ts'
import { print, writeLine } from './output.ts'

export function addLandCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'land <id>', "merge an agent's branch into yours, if its check passes on the result")
    .addOption(
      new Option('--how <how>', 'default: merge; discard deletes the work').choices(
        landOptions.shape.how.unwrap().options,
      ),
    )
    .option('-m, --message <text>', 'the commit message')
    .option('--resolve', 'have the agent mend a conflict or a failed check, then try again')
    .action((id: string, { json, ...options }: JsonOption & LandOptions) =>
      asRoot(entryPoint, async (service) => {
        const [agentId, since] = [await resolveId(service, id), Date.now()]
        await service.land({ ...options, agentId, callId: randomUUID() })
        const { result, others, notices } = await watchUntilSettled(service, agentId, { json, since, signal: ctrlC() })
        if (!result)
          throw new Refusal('UNAVAILABLE', `${agentId} ended with no outcome. "subagent-mcp show" has its transcript.`)
        const outcome = landingOutcomeOf(result)
        // Set before anything is printed, since a closed pipe ends the process.
        if (isFailedLanding(outcome)) process.exitCode ??= 1
        for (const notice of json ? [] : others) writeLine(process.stderr, renderNotice(notice))
        print({ json }, { ...outcome, notices: others }, renderLandingOutcome(outcome))
        await markRead(service, notices)
      }),
    )
}
