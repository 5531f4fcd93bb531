import type { JsonObject } from '../../../../runtime/contract/events.ts'

/** JSON Schema lets an array leave out `items`, but OpenAI refuses the whole request over that. */
export function withArrayItems(schema: JsonObject): JsonObject {
  return JSON.parse(JSON.stringify(schema), (_, node: unknown) => {
    const lacksItems = typeof node === 'object' && node !== null && 'type' in node && !('items' in node)
    return lacksItems && [node.type].flat().includes('array') ? { ...node, items: {} } : node
  })
}
