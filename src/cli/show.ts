import { type Command, Option } from 'commander'
import { type Replies, type Request, requests } from '../runtime/contract/api.ts'
import { type AdminService, asAdmin } from './admin.ts'
import { addCommand, type JsonOption, resolveId } from './command.ts'
import { print, writeLine, writeText } from './output.ts'

/** A long transcript in one reply would stall the runtime, and might not fit in a frame. */
const PAGE_CHARS = 2_000_000

async function readWhole(
  service: AdminService,
  agentId: string,
  view: Request<'read'>['view'],
): Promise<Replies['read']> {
  // Any other view may be replaced between two pages.
  const limit = view === 'transcript' ? PAGE_CHARS : undefined
  for (let text = ''; ; ) {
    const page = await service.read({ agentId, view, offset: text.length, limit })
    text += page.text
    if (text.length >= page.length) return { ...page, text }
  }
}

export function addShowCommand(program: Command, entryPoint: string): void {
  addCommand(program, 'show <id>', "print an agent's transcript, answer, diff or status")
    .addOption(
      new Option('--view <view>', 'what to print').choices(requests.read.shape.view.options).default('transcript'),
    )
    .action((id: string, options: JsonOption & Pick<Request<'read'>, 'view'>) =>
      asAdmin(entryPoint, async (service) => {
        const { agentId, text, live, stopReason, files } = await readWhole(
          service,
          await resolveId(service, id),
          options.view,
        )
        if (options.json) print(options, { agent_id: agentId, text, running: live, stop_reason: stopReason, files }, '')
        else if (text !== '') writeText(text)
        else writeLine(process.stderr, `${agentId} has no ${options.view}${live ? ' yet: it is still running' : ''}.`)
      }),
    )
}
