import { dirname, join } from 'node:path'
import {
  OPENCODE_PATH_VARIABLE,
  OPENCODE_URL_VARIABLES,
  ORIGIN_ARGUMENT,
} from '../../../runtime/contract/origin-names.ts'
import { SERVER_NAME } from '../hosts.ts'
import { OwnFile } from '../own-file.ts'
import { type Hook, type HookTarget, wakeArguments } from './hook.ts'

/** opencode runs it with Bun. It decides nothing: that is left to `wake`, so that an update needs no new plugin. */
function pluginSource(command: string[]): string {
  return `import { spawn } from 'node:child_process'

const [NODE, ...WAKE] = ${JSON.stringify(command)}
// "opencode run" quits at the end of its turn, and a child of subagent-mcp has no person.
const CAN_WAKE = !process.argv.includes('run') && !process.env.SUBAGENT_PARENT_DEPTH
const URL_VARIABLES = ${JSON.stringify(OPENCODE_URL_VARIABLES)}
// Its servers inherit this. In a desktop app, the path may be that of another program.
if (process.versions.bun && /opencode(-cli)?(\\.exe)?$/.test(process.execPath))
  process.env.${OPENCODE_PATH_VARIABLE} = process.execPath

export const SubagentMcp = async ({ client }) => {
  const sessions = new Map()
  const sessionOf = (id) => sessions.get(id) ?? sessions.set(id, {}).get(id)
  const complain = (error) =>
    client.tui.showToast({ body: { variant: 'error', message: \`subagent-mcp cannot wake a session: \${error}\` } })

  async function topOf(id) {
    const { data } = await client.session.get({ path: { id } })
    return data.parentID ? topOf(data.parentID) : id
  }

  function waitForNews(id, session) {
    const options = { stdio: ['ignore', 'ignore', 'pipe'], windowsHide: true }
    const waiter = (session.waiter = spawn(NODE, [...WAKE, '--conversation', id], options))
    let text = ''
    waiter.stderr.on('data', (chunk) => (text += chunk))
    waiter.on('error', complain).on('close', (code) => {
      // Without its agent, a session that only plans would go on as one that builds.
      const body = { ...session.choices, parts: [{ type: 'text', text: text.trim() }] }
      if (code === 2) client.session.promptAsync({ path: { id }, body, throwOnError: true }).catch(complain)
      else if (code === 1 && !waiter.killed) complain(text)
    })
  }

  return {
    'chat.message': async ({ sessionID, variant }, { message: { agent, model } }) => {
      sessionOf(sessionID).choices = { agent, model, variant }
    },
    // A fork may go only where the conversation has gone. Only the origin is kept, since a URL may hold a key.
    'chat.params': async ({ sessionID, agent, model, provider }) => {
      if (agent === 'title') return
      const url = provider?.options?.baseURL || model?.api?.url || process.env[URL_VARIABLES[model?.providerID]] || ''
      sessionOf(sessionID).baseUrl = url && (URL.canParse(url) ? new URL(url).origin : undefined)
    },
    'tool.execute.before': async ({ tool, sessionID, callID }, { args }) => {
      if (!tool.startsWith('${SERVER_NAME}_') || typeof args !== 'object' || args === null) return
      const wakes = CAN_WAKE ? await topOf(sessionID).catch(() => undefined) : undefined
      if (wakes) sessionOf(wakes).hasCalled = true
      const { response, baseUrl } = sessionOf(sessionID)
      args.${ORIGIN_ARGUMENT} = { session: sessionID, response, call: callID, baseUrl, wakes }
    },
    event: async ({ event: { type, properties } }) => {
      if (type === 'message.updated' && properties.info.role === 'assistant' && !properties.info.time.completed)
        sessionOf(properties.info.sessionID).response = properties.info.id
      if (type === 'session.deleted') {
        const { id } = properties.info
        sessions.get(id)?.waiter?.kill()
        // Its children's notices then go to the other sessions.
        if (sessions.get(id)?.hasCalled)
          spawn(NODE, [...WAKE, '--deleted', id], { stdio: 'ignore', windowsHide: true }).on('error', complain)
        sessions.delete(id)
      }
      if (type !== 'session.status') return
      const session = sessionOf(properties.sessionID)
      const wasBusy = session.isBusy
      session.isBusy = properties.status.type !== 'idle'
      if (session.isBusy) session.waiter?.kill()
      else if (wasBusy && session.hasCalled) waitForNews(properties.sessionID, session)
    },
  }
}
`
}

export function opencodeHook(target: HookTarget): Hook {
  const { node, server } = target.serverCommand
  const plugin = new OwnFile(join(dirname(target.hostDraft.file), 'plugins', 'subagent-mcp.js'), '//')
  return {
    does: 'adds a plugin, so that an idle session is woken when one of its children has news, and can be forked. A wake shows as a message from you',
    isInstalled: plugin.isOurs,
    files: [plugin],
    install: () => plugin.write(pluginSource([node, server, ...wakeArguments(target)])),
    remove: () => plugin.remove(),
  }
}
