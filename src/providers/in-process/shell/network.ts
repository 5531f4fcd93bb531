// The network that all the commands of one child share: the proxy and, on Linux, a loopback of their own.

import { spawn } from 'node:child_process'
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import type { Scope } from '../../../runtime/contract/sandbox.ts'
import { errnoPrinted, errorWith } from '../../../runtime/util/errno.ts'
import { oneLine } from '../../../runtime/util/text.ts'
import type { LocalService } from '../../domains.ts'
import { checkStarted } from '../../subprocess/started.ts'
import type { LinuxPrograms, PosixPrograms } from './programs.ts'
import { openProxy, type Proxy } from './proxy.ts'

export interface Network {
  proxy: Proxy
  /** Where a command finds the proxy, on its loopback. */
  port: number
  /** The start of a command line whose rest runs in this network. */
  enter: string[]
  /** Has these services of the user's loopback answer on the child's own, where it has one. */
  forward(services: LocalService[]): Promise<void>
  /** False once it is closed, or something has killed it. */
  isUp(): boolean
  close(): Promise<void>
}

const RELAY_PORT = 3128

// Keeps the namespace alive until its input ends, as it also does when this process is killed. It starts the relay to
// the proxy, waits until that listens, and prints its own pid as the outer /proc has it. It is the first process
// of its pid namespace, so the relay ends with it. For each line of input it then forwards a port through the proxy,
// unless something listens there already or nothing can, and prints a line.
const HOLDER = `
trap '' PIPE
"$1" TCP-LISTEN:${RELAY_PORT},fork,reuseaddr,backlog=128 "UNIX-CONNECT:$2" >/dev/null &
until { : </dev/tcp/127.0.0.1/${RELAY_PORT}; } 2>/dev/null; do
  kill -0 $! 2>/dev/null || exit 1
  read -r -t 0.002; [ $? -gt 128 ] || exit 1
done
read -r pid _ </proc/self/stat; echo $pid
listens() { [[ $(</proc/self/net/tcp) == *":$hex 00000000:0000 0A "* ]]; }
while read -r port from to; do
  printf -v hex %04X $port
  if ! listens; then
    "$1" "$from" "$to" >/dev/null 2>&1 &
    until listens || ! kill -0 $! 2>/dev/null; do :; done
  fi
  echo
done`

/** `folder` is a private one. */
export async function openNetwork(scope: Scope, { bash, linux }: PosixPrograms, folder: string): Promise<Network> {
  const socket = join(folder, 'proxy')
  rmSync(socket, { force: true })
  const proxy = await openProxy(scope, linux && socket)
  if (!linux) {
    let isUp = true
    const close = async (): Promise<void> => {
      isUp = false
      proxy.close()
    }
    return { proxy, port: proxy.port ?? 0, enter: [], forward: async () => {}, isUp: () => isUp, close }
  }
  try {
    return { proxy, port: RELAY_PORT, ...(await holdNamespace(linux, bash, socket, proxy)) }
  } catch (error) {
    proxy.close()
    throw error
  }
}

async function holdNamespace(
  { bwrap, socat, nsenter }: LinuxPrograms,
  bash: string,
  socket: string,
  proxy: Proxy,
): Promise<Omit<Network, 'proxy' | 'port'>> {
  const isolation = '--unshare-user --unshare-net --unshare-pid --as-pid-1 --cap-drop ALL --ro-bind / /'.split(' ')
  // Not `--dev`: for that, bubblewrap nests a second user namespace, from which the network could not be entered.
  const args = [...isolation, '--dev-bind', '/dev/null', '/dev/null', '--']
  const holder = spawn(bwrap, [...args, bash, '--norc', '-p', '-c', HOLDER, 'subagent-mcp-network', socat, socket], {
    cwd: '/',
    env: {},
    detached: true,
  })
  checkStarted(holder)
  let isUp = true
  let complaint = ''
  holder.stdin.on('error', () => {})
  holder.stderr.on('data', (chunk: Buffer) => (complaint = (complaint + chunk.toString()).slice(-300)))
  const exited = new Promise<undefined>((resolve) => {
    holder.on('error', (error) => (complaint = error.message)).on('exit', () => (isUp = false))
    holder.on('close', () => resolve(undefined))
  })
  const lines = createInterface(holder.stdout)[Symbol.asyncIterator]()
  const nextLine = (): Promise<string | undefined> => Promise.race([lines.next().then(({ value }) => value), exited])
  const pid = await nextLine()
  if (pid === undefined) {
    await exited
    throw errorWith(errnoPrinted(complaint), `The sandbox could not start (${oneLine(complaint)}).`)
  }
  // This spares a descriptor. The holder ignores SIGPIPE, so that a later complaint does not end its relay.
  holder.stderr.destroy()
  return {
    enter: [nsenter, '-t', pid, '-U', '-n', '--preserve-credentials', '--'],
    async forward(services) {
      for (const { host, port } of services) {
        const from = `TCP4-LISTEN:${port},bind=${host === 'localhost' ? '127.0.0.1' : host},fork,reuseaddr,backlog=128`
        const to = `PROXY:127.0.0.1:${host}:${port},proxyport=${RELAY_PORT},proxyauth=srt:${proxy.token}`
        holder.stdin.write(`${port} ${from} ${to}\n`)
        await nextLine()
      }
    },
    isUp: () => isUp,
    close() {
      proxy.close()
      holder.stdin.end()
      return exited
    },
  }
}
