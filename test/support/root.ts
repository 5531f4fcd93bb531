import { onTestFinished } from 'vitest'
import { contextSource } from '../../src/config/context.ts'
import { RuntimeClient } from '../../src/daemon/client.ts'
import type { World } from './world.ts'

/** The service of the runtime that is running in this world, over its socket. */
export function rootOf(world: World) {
  const context = contextSource({ env: world.env, cwd: world.workspace })
  const client = new RuntimeClient({ release: { version: '0', builtAt: 0 }, context, launch: async () => undefined })
  onTestFinished(() => client.close())
  return client.service
}
