import { type Command, Option } from 'commander'
import { type Request, requests } from '../runtime/contract/api.ts'
import { asAdmin } from './admin.ts'
import { addCommand, type JsonOption, resolveId } from './command.ts'
import { print, writeLine, writeText } from './output.ts'

export function addShowCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'show <id>', "print an agent's transcript, answer or diff")
    .addOption(
      new Option('--view <view>', 'what to print').choices(requests.read.shape.view.options).default('transcript'),
    )
    .action((id: string, options: JsonOption & Pick<Request<'read'>, 'view'>) =>
      asAdmin(entryPoint, async (service) => {
        const { agentId, text, live, stopReason, files } = await service.read({
          agentId: await resolveId(service, id),
          view: options.view,
          offset: 0,
        })
        if (options.json) print(options, { agent_id: agentId, text, running: live, stop_reason: stopReason, files }, '')
        else if (text !== '') writeText(text)
        else writeLine(process.stderr, `${agentId} has no ${options.view}${live ? ' yet: it is still running' : ''}.`)
      }),
    )
}
