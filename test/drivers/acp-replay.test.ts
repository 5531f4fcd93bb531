import { expect, test } from 'vitest'
import { MESSAGE_FOLLOWS, Replay } from '../../src/providers/acp/replay.ts'

test.for([
  [['delete it'], true],
  [['A notice.\n\ndelete it\n'], true],
  [[MESSAGE_FOLLOWS, 'delete it'], true],
  [[MESSAGE_FOLLOWS.trim(), 'delete it'], true],
  [['delete it[Image: image/png, 0.1 KB][Media: application/pdf, 2.0 KB]'], true],
  [['do not delete it'], false],
  [[], false],
] as const)('a history with the prompt %j has the message "delete it": %s', ([parts, isRead]) => {
  const replay = new Replay()
  for (const text of parts)
    replay.update({ sessionId: '', update: { sessionUpdate: 'user_message_chunk', content: { type: 'text', text } } })

  expect(replay.endsWithMessage('delete it')).toBe(isRead)
  expect(replay.timesOf('delete it')).toBe(Number(isRead))
})
