// The runtime's parts that a runner process has: the providers, the setups, the plugins and the jobs.

import { closeDrivers } from './engine/closing.ts'
import type { RunnerApi, RuntimeApi } from './engine/remote-runner.ts'
import { Lifecycle } from './extensions/lifecycle.ts'
import { Registry } from './extensions/registry.ts'
import { Setups } from './extensions/setups.ts'
import { runnerOf } from './jobs/jobs.ts'
import type { JobPorts, Toolkit } from './jobs/toolkit.ts'
import { Plugins } from './plugins.ts'

export function serveJobs(runtime: RuntimeApi, ports: JobPorts, register: (toolkit: Toolkit) => void): RunnerApi {
  const { warn } = runtime
  const lifecycle = new Lifecycle(warn)
  const toolkit = { ...ports, registry: new Registry(lifecycle), setups: new Setups(warn) }
  register(toolkit)
  const plugins = new Plugins({ ...runtime, ...toolkit, lifecycle })
  return {
    ...runnerOf(toolkit),
    load: (context, paths) => plugins.load(context, paths),
    emit: async (name, event) => lifecycle.emit(name, event),
    close: () => closeDrivers(toolkit.registry, warn),
  }
}
