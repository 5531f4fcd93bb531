// The sources of the plugins that we load into DeepSeek Harness, for what its SDK protocol cannot do.

import { pathToFileURL } from 'node:url'
import { routeOf } from './model.ts'

/** The method of the notification that `describeSource` sends. */
export const DESCRIBED = 'subagent-mcp/described'

/**
 * Loads the bridge last. It would otherwise answer before the other plugins are up, and the first request would lack
 * our tools.
 */
export function delayedBridgeSource(entry: string): string {
  return `import * as bridge from ${JSON.stringify(pathToFileURL(entry).href)}
export const inject = ['loader']
export function apply(ctx) {
  ctx.loader.await().then(() => ctx.plugin(bridge, {}), () => {})
}
`
}

/** Gives each request the first of `levels` that its model has. */
export function effortSource(levels: string[]): string {
  return `const levels = ${JSON.stringify(levels)}
export const inject = ['llm']
export function apply(ctx) {
  ctx.on('agent/request', async (_request, next) => {
    const config = await next()
    const { reasoning } = await ctx.llm.resolveModelInfo(config.provider, config.model)
    const reasoningEffort = levels.find((level) => reasoning?.efforts.some(({ id }) => id === level))
    if (reasoningEffort) return { ...config, reasoningEffort }
    throw new Error(config.model + ' has no effort "' + levels[0] + '", nor one near it')
  })
}
`
}

/** Moves the images of a prompt into its attachment store, the only place from which it sends one to a model. */
export const IMAGES_SOURCE = `export function apply(ctx) {
  async function stored(block) {
    if (block.type !== 'image' || block.attachment) return block
    const image = { mediaType: block.mediaType, data: Buffer.from(block.data, 'base64') }
    try {
      return { type: 'image', attachment: await ctx.get('attachments').saveImage(image) }
    } catch (error) {
      throw new Error(JSON.stringify(block.name) + ' cannot be attached: ' + error.message)
    }
  }
  async function withStored(message) {
    if (!message.content.some(({ type }) => type === 'image')) return message
    return { ...message, content: await Promise.all(message.content.map(stored)) }
  }
  ctx.on('agent/pre-step', async (_step, next) => {
    const decision = await next()
    return decision.messages ? { ...decision, messages: await Promise.all(decision.messages.map(withStored)) } : decision
  })
}
`

/** Says what it knows of a model, once all of its model providers have loaded. */
export function describeSource(model: string): string {
  return `const { provider, model } = ${JSON.stringify(routeOf(model))}
export const inject = ['loader', 'llm']
export function apply(ctx) {
  ctx.loader
    .await()
    .then(() => ctx.llm.resolveModelInfo(provider, model))
    .catch((error) => ({ error: error.message }))
    .then((params) => process.stdout.write(JSON.stringify({ jsonrpc: '2.0', method: '${DESCRIBED}', params }) + '\\n'))
}
`
}
