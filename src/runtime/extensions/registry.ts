import type { HostReader } from '../contract/conversation.ts'
import { Refusal } from '../contract/errors.ts'
import { answerTo, inForm, settingsPlace } from '../contract/extension-form.ts'
import type { Driver, Provider, ProviderKind } from '../contract/provider.ts'
import type { Context, ProviderSettings } from '../contract/settings.ts'
import type { Lifecycle } from './lifecycle.ts'

/** What a plugin registers is offered only to connections whose settings name that plugin. */
export function isOffered(plugin: string | undefined, context: Context): boolean {
  return plugin === undefined || context.settings.plugins.includes(plugin)
}

interface Entry {
  provider: Provider
  plugin?: string
}

export class Registry {
  private readonly entries = new Set<Entry>()
  private readonly kinds: ProviderKind[] = []
  // A driver stays when its provider goes, so that stored children can be resumed.
  private readonly drivers: { driver: Driver; plugin?: string }[] = []

  constructor(private readonly lifecycle: Lifecycle) {}

  /** Returns the function that removes it. */
  register(provider: Provider, scope?: { plugin: string; context: Context }): () => void {
    const rivals = [...this.entries]
      .filter(({ plugin }) => !scope || isOffered(plugin, scope.context))
      .map((rival) => rival.provider)
    const taken = [...rivals.map(({ name }) => name), ...this.kinds.flatMap(({ presets }) => Object.keys(presets))]
    if (taken.includes(provider.name)) {
      throw new Refusal(
        'DUPLICATE_PROVIDER',
        `A provider named "${provider.name}" is already registered. Choose another name, or remove that one first.`,
      )
    }
    // A child is run by its driver's name, so a second driver of that name would take over the first one's children.
    if (
      [...rivals, ...this.kinds].some(
        ({ driver }) => driver.name === provider.driver.name && driver !== provider.driver,
      )
    ) {
      throw new Refusal(
        'DUPLICATE_PROVIDER',
        `Another driver named "${provider.driver.name}" is already registered. Choose another name, or share that driver.`,
      )
    }
    const entry = { provider, plugin: scope?.plugin }
    this.entries.add(entry)
    this.drivers.push({ driver: provider.driver, plugin: entry.plugin })
    this.lifecycle.emit('subagent/provider-added', { name: provider.name })
    return () => this.remove(entry)
  }

  private remove(entry: Entry): void {
    if (this.entries.delete(entry)) this.lifecycle.emit('subagent/provider-removed', { name: entry.provider.name })
  }

  registerKind(kind: ProviderKind): void {
    this.kinds.push(kind)
    this.registerDriver(kind.driver)
  }

  /** One that no provider offers. */
  registerDriver(driver: Driver): void {
    this.drivers.push({ driver })
  }

  /** The registered ones in order, then the presets, then those that the settings add. */
  providers(context: Context): Provider[] {
    const registered = [...this.entries]
      .filter(({ plugin }) => isOffered(plugin, context))
      .map(({ provider }) => provider)
    // An entry with nothing but prices may be that of a registered provider.
    const entries = Object.entries(context.settings.providers).filter(
      ([name, entry]) => Object.keys(entry).join() !== 'prices' || !registered.some((each) => each.name === name),
    )
    const clash = registered.find(({ name }) => entries.some(([each]) => each === name))
    if (clash) {
      throw new Refusal(
        'DUPLICATE_PROVIDER',
        `providers.${clash.name} in ${context.settingsFile} has the name of a registered provider. Rename it.`,
      )
    }
    // Plugins that different connections loaded can share a name, which shows only when one connection names both.
    const twin = registered.find(({ name }, index) => registered.findIndex((other) => other.name === name) < index)
    if (twin) {
      throw new Refusal(
        'DUPLICATE_PROVIDER',
        `Two plugins register a provider named "${twin.name}". Remove one from "plugins" in ${context.settingsFile}.`,
      )
    }
    return [...registered, ...this.configured(entries, context)]
  }

  private configured(entries: [string, ProviderSettings][], { settingsFile }: Context): Provider[] {
    const all = new Map(this.kinds.flatMap(({ presets }) => Object.entries(presets)))
    for (const [name, given] of entries) {
      const preset = all.get(name)
      all.set(name, (given.driver ?? preset?.driver) === preset?.driver ? { ...preset, ...given } : given)
    }
    return [...all].map(([name, entry]) => {
      const kind = this.kinds.find(({ driver }) => driver.name === entry.driver)
      if (kind) return kind.provide(name, entry)
      const drivers = this.kinds.map(({ driver }) => driver.name).join(', ')
      throw new Refusal('BAD_CONFIG', `providers.${name} in ${settingsFile} needs a "driver". Use one of: ${drivers}.`)
    })
  }

  provider(name: string, context: Context): Provider {
    const offered = this.providers(context)
    const found = offered.find((provider) => provider.name === name)
    if (found) return found
    const names = offered.map((provider) => provider.name).join(', ')
    const field = name === answerTo(context.env, 'provider') && inForm(context.env, 'provider')
    throw new Refusal(
      'NO_PROVIDER',
      `There is no provider "${name}". ${field ? `Empty ${field}, or set it to` : 'Use'} one of: ${names}. More can be added in ${settingsPlace(context)}.`,
    )
  }

  /** The readers of the programs that can be our host, each with the driver that runs the same program. */
  hosts(): { reader: HostReader; driver: Driver }[] {
    return this.kinds.flatMap(({ hosts = [], driver }) => hosts.map((reader) => ({ reader, driver })))
  }

  pluginOf(driver: Driver): string | undefined {
    return this.drivers.find((each) => each.driver === driver)?.plugin
  }

  /** Every driver once, including those of removed providers. */
  allDrivers(): Driver[] {
    return [...new Set(this.drivers.map(({ driver }) => driver))]
  }

  driver(name: string, context: Context): Driver {
    const found = this.drivers.findLast(({ driver, plugin }) => driver.name === name && isOffered(plugin, context))
    if (found) return found.driver
    throw new Refusal(
      'NOT_RESUMABLE',
      `This agent ran on the driver "${name}", which is not loaded. Add its plugin to "plugins" in ${context.settingsFile}, or start a new agent.`,
    )
  }
}
