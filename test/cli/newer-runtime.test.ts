import { expect, test } from 'vitest'
import { activityLines } from '../../src/cli/activity.ts'
import { styleOf } from '../../src/runtime/contract/steps.ts'
import { itemsOf } from '../../src/cli/dashboard/items.ts'

const logged = (event) => ({ ...event, seq: 3, at: 0 })

test('an event of an unknown type is skipped in the terminal and on the page', () => {
  const event = logged({ type: 'from-a-later-release' })
  expect(activityLines('sa_0123456789', event)).toEqual([])
  expect(itemsOf(event)).toEqual([])
})

test('an unknown part is skipped, and the parts beside it are shown', () => {
  const event = logged({ type: 'assistant', parts: [{ type: 'from-a-later-release' }, { type: 'text', text: 'hi' }] })
  expect(activityLines('sa_0123456789', event)).toEqual([[expect.anything(), ['bold', 'says'], ' hi']])
  expect(itemsOf(event)).toMatchObject([{ kind: 'words', text: 'hi' }])
})

test('an unknown notice is skipped, and an unknown stop reason has a colour', () => {
  expect(itemsOf(logged({ type: 'received', notice: { source: 'from-a-later-release' } }))).toEqual([])
  expect(styleOf('from-a-later-release' as never)).toBe('yellow')
})
