import { expect, test } from 'vitest'
import { itemsOf } from '../../src/cli/dashboard/items.ts'
import { arrangeBlocks } from '../../src/cli/dashboard/page/arrange.ts'
import { stage } from '../rules/stage.ts'

test('a steer that begins a turn stands once, at its start, and waits again if it was stopped unread', async () => {
  const s = await stage()
  s.puppet.provider.driver.confirmsInput = true
  const id = (await s.run('start')).agent_id
  const begin = (message: string) => s.runtime.followup(id, message, { steer: true }).then(() => s.puppet.held(message))
  function story(): string[] {
    const { blocks, waiting } = arrangeBlocks(s.world.events(id).flatMap(itemsOf))
    const all = [...blocks.slice(blocks.findIndex(({ kind }) => kind === 'settlement') + 1), ...waiting]
    return all.map((block) => (block.kind === 'message' ? `${block.text}: ${block.fate}` : block.kind))
  }

  const first = await begin('hold first')
  expect(story()).toEqual(['hold first: ran'])
  first.turn.record({ type: 'assistant', parts: [{ type: 'text', text: 'Before its receipt.' }] })
  first.turn.steers.delivered(first.turn.messageId!)
  expect(story()).toEqual(['hold first: ran', 'words'])
  first.finish()
  await s.settled(id)

  await begin('hold second')
  await s.runtime.interrupt(id)
  await s.settled(id)
  expect(story().filter((each) => each.startsWith('hold'))).toEqual(['hold first: ran', 'hold second: parked'])
})
