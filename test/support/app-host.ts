// A host with MCP Apps, and the calls that its view makes.
import type { AppInputs, AppOutputs, PartHeader } from '../../src/cli/app/wire.ts'
import type { McpHost } from './mcp-host.ts'

export const WITH_APPS = {
  capabilities: { extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } } },
}

/** Of either revision. */
export interface PageReader {
  listTools(): Promise<{ tools: { name: string; _meta?: Record<string, unknown> }[] }>
  readResource(request: { uri: string }): Promise<{ contents: object[] }>
}

export async function readPage(client: PageReader) {
  const { tools } = await client.listTools()
  const uri = tools.find(({ name }) => name === 'show_agents')?._meta?.['ui/resourceUri'] as string
  const [{ text: html }] = (await client.readResource({ uri })).contents as [{ text: string }]
  return { uri, html, key: /data-key="(\w+)"/.exec(html)?.[1] as string }
}

export function viewOf(host: Pick<McpHost, 'call'>, key: string) {
  const lengths: number[] = []
  async function read(route: string, input: object): Promise<string> {
    const { text } = await host.call('agents_view', { key, view: 'one', route, input })
    lengths.push(JSON.stringify(text).length)
    const end = text.indexOf('\n')
    const { next }: PartHeader = JSON.parse(text.slice(0, end))
    return text.slice(end + 1) + (next ? await read('part', { id: next }) : '')
  }
  const call = async <Name extends keyof AppOutputs>(route: Name, input: AppInputs[Name]) =>
    JSON.parse(await read(route, input)) as { value: NonNullable<AppOutputs[Name]>; error?: { message: string } }
  return { call, lengths }
}
