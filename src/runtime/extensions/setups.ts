import type { Capability, Child, Setup, Tool } from '../contract/provider.ts'
import { isOffered } from './registry.ts'

interface Registration {
  setup: Setup
  plugin?: string
  /** Removes this setup's tools from every live agent that has them. */
  withdrawals: Set<() => void>
}

export interface Installed {
  capabilities: Set<Capability>
  dispose(): void
}

/** A model that was offered the tool before it was withdrawn may still call it. */
function revocable(tool: Tool, isInstalled: () => boolean): Tool {
  const withdrawn = { text: `The tool ${tool.name} was withdrawn. Go on without it.`, isError: true }
  return { ...tool, call: async (input, call) => (isInstalled() ? tool.call(input, call) : withdrawn) }
}

/** The capabilities that each continuable child is given. */
export class Setups {
  private readonly registrations = new Set<Registration>()

  constructor(private readonly warn: (error: unknown) => void) {}

  register(setup: Setup, plugin?: string): () => void {
    const registration: Registration = { setup, plugin, withdrawals: new Set() }
    this.registrations.add(registration)
    return () => this.remove(registration)
  }

  private remove(registration: Registration): void {
    this.registrations.delete(registration)
    for (const withdraw of registration.withdrawals) withdraw()
  }

  /** Installs every setup on a child. If one throws, the others are undone. */
  install(child: Child): Installed {
    const capabilities = new Set<Capability>()
    const mine: (() => void)[] = []
    const dispose = (): void => mine.toReversed().forEach((withdraw) => withdraw())
    try {
      for (const { setup, plugin, withdrawals } of this.registrations) {
        if (child.descriptor.mode === 'one-shot' || !isOffered(plugin, child.context())) continue
        const given = setup(child)
        const capability: Capability = {
          instructions: given.instructions,
          tools: given.tools?.map((tool) => revocable(tool, () => capabilities.has(capability))),
        }
        const withdraw = (): void => {
          if (!withdrawals.delete(withdraw)) return
          capabilities.delete(capability)
          new Promise((resolve) => resolve(given.dispose?.())).catch(this.warn)
        }
        capabilities.add(capability)
        withdrawals.add(withdraw)
        mine.push(withdraw)
      }
    } catch (error) {
      dispose()
      throw error
    }
    return { capabilities, dispose }
  }
}
