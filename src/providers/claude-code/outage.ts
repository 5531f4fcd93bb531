// Claude Code retries a failed request itself. This stops our clocks for its pauses, and bounds how long it goes on.

import { settingsPlace } from '../../runtime/contract/extension-form.ts'
import type { Launch, Turn } from '../../runtime/contract/provider.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import type { Retry } from './messages.ts'

/** Without this it gives up after three minutes, and after three seconds on an overloaded Opus. */
export const KEEP_RETRYING = { CLAUDE_CODE_RETRY_WATCHDOG: '1' }

/** Its first retries renew the login. It would go on for minutes with one that stays wrong. */
const LOGIN_RETRIES = 2
/** An address that has never answered is more likely wrong than down, so it gets only Claude Code's usual number. */
const ADDRESS_RETRIES = 10

export class Outage {
  private began?: number
  private pause?: { end: () => void; ended: Promise<unknown> }

  constructor(
    private readonly turn: Turn,
    private readonly launch: Launch,
  ) {}

  /** Returns why the turn should end instead. */
  async onRetry(retry: Retry): Promise<string | undefined> {
    const { attempt, error, error_status: status, retry_delay_ms: delay, usage_limit: usageLimit } = retry
    const what = status === null ? 'could not be reached' : `answered HTTP ${status} (${error})`
    if (error === 'authentication_failed' && attempt > LOGIN_RETRIES) return `its model's service ${what}.`
    if (status === null && attempt > ADDRESS_RETRIES && !this.launch.history().some(({ type }) => type === 'assistant'))
      return `its model's service ${what}. Check ANTHROPIC_BASE_URL, the proxy and the network.`

    const { settings } = this.launch.context
    const { maxOutageSeconds } = settings.limits
    this.began ??= Date.now()
    const next = Math.max(Date.now() + delay, (usageLimit?.resets_at ?? 0) * 1000)
    if (next > this.began + maxOutageSeconds * 1000) {
      const until = usageLimit ? ` Its usage limit resets at ${new Date(next).toISOString()}.` : ''
      return `its model's service ${what}, and waiting on would pass limits.maxOutageSeconds (${maxOutageSeconds}) in ${settingsPlace(this.launch.context)}.${until}`
    }
    await this.endPause()
    const cut = deferred()
    const why = { cause: `Its model's service ${what}`, retryAt: Math.round(Date.now() + delay) }
    this.pause = { end: cut.resolve, ended: this.turn.waitForModel(withTimeout(delay, cut.promise), why) }
    return undefined
  }

  /** The model has answered, or the turn is over. */
  async end(): Promise<void> {
    this.began = undefined
    await this.endPause()
  }

  private async endPause(): Promise<void> {
    this.pause?.end()
    await this.pause?.ended
  }
}
