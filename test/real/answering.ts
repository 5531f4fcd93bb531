import { expect } from 'vitest'
import type { World } from '../support/world.ts'

export const ASKING = { settings: { approvals: 'ask' } } as const

export const requestsOf = (world: World, id: string) =>
  world.events(id).filter((event) => event.type === 'access-asked')

/** Answers a child's requests in turn, as a person would, and returns them. */
export async function answering(world: World, id: string, ...answers: ('approve' | 'deny')[]) {
  const before = world.events(id).filter(({ type }) => type === 'access-answered').length
  for (const [index, answer] of answers.entries()) {
    await expect.poll(() => requestsOf(world, id)[before + index]).toBeDefined()
    expect(await world.cli([answer, requestsOf(world, id)[before + index].id])).toMatchObject({ code: 0 })
  }
  return requestsOf(world, id).slice(before, before + answers.length)
}
