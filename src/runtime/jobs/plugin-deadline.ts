import { Refusal } from '../contract/errors.ts'
import type { Driver } from '../contract/provider.ts'
import type { Registry } from '../extensions/registry.ts'
import { inTime } from '../util/in-time.ts'

/** Hosts give a call a minute. Our own drivers have limits of their own. */
const ANSWER_MS = 30_000

/** Refuses, by the plugin's name, a call that its driver or provider never answers. */
export function answered<Result>(registry: Registry, driver: Driver, answer: Promise<Result>): Promise<Result> {
  const plugin = registry.pluginOf(driver)
  if (plugin === undefined) return answer
  const late = `The plugin ${plugin} gave no answer in ${ANSWER_MS / 1000} s, so nothing was done. Mend it, or choose another provider.`
  return inTime(ANSWER_MS, answer, () => new Refusal('UNAVAILABLE', late))
}
