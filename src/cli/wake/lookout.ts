// Asks the runtime for a host's news, across restarts. It starts no runtime and skips the settings, which may be broken.
import type { Replies } from '../../runtime/contract/api.ts'
import { Link, LinkLost } from '../../daemon/link.ts'
import { RuntimeSilent } from '../../daemon/silent-owner.ts'
import { RuntimeClosing } from '../../runtime/contract/errors.ts'
import { defaultContext } from '../default-context.ts'

/** `older` is a runtime of a release without that call. */
export type Sight = Replies['news'] | 'absent' | 'older'

export class Lookout {
  private link?: Link

  constructor(private readonly dataDir: string) {}

  async look(hostPid: number): Promise<Sight> {
    const sight = await this.ask(async (link) =>
      link.welcome.vocabulary?.news ? ((await link.call('news', { hostPid })) as Replies['news']) : 'older',
    )
    return sight ?? 'absent'
  }

  /** Leaves the waiting to an older runtime. Undefined if that has gone. */
  async waitInOlder(hostPid: number): Promise<boolean | undefined> {
    return (await this.ask(async (link) => (await link.call('wake', { hostPid })) as Replies['wake']))?.due
  }

  close(): void {
    this.link?.close()
    this.link = undefined
  }

  private async ask<Reply>(call: (link: Link) => Promise<Reply>): Promise<Reply | undefined> {
    const { dataDir } = this
    try {
      if (!this.link) {
        this.link = await Link.open(dataDir)
        await this.link?.configure(defaultContext({ workspace: dataDir, dataDir, settingsFile: dataDir, env: {} }))
      }
      return this.link && (await call(this.link))
    } catch (error) {
      this.close()
      if ([LinkLost, RuntimeClosing, RuntimeSilent].some((kind) => error instanceof kind)) return undefined
      throw error
    }
  }
}
