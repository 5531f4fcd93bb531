// Fits a request to what its model and the model's server take.

import type { Turn } from '../../../runtime/contract/provider.ts'
import type { ModelRequest } from './apis.ts'
import type { ModelChoice } from './choice.ts'
import { fitFiles } from './fit-files.ts'
import { localServerOf } from './local-server.ts'

const noted = new WeakSet<object>()

export async function fitRequest(
  choice: ModelChoice,
  request: ModelRequest,
  turn: Pick<Turn, 'signal' | 'record'>,
): Promise<ModelRequest> {
  const server = await localServerOf(choice, turn.signal)
  const { messages, withheld } = fitFiles(request.messages, choice, server)
  for (const { file, why } of withheld.filter(({ file }) => !noted.has(file))) {
    turn.record({ type: 'note', text: `The model was not shown ${JSON.stringify(file.filename)}: ${why}.` })
    noted.add(file)
  }
  return { ...request, messages }
}
