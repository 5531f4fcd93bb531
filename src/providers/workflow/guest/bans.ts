/**
 * Takes away what would let a replay go another way than the first run. It runs in the VM, sent as text, so it can use
 * nothing around it.
 */
export function banUnrepeatable(): void {
  const banned = (what: string, why: string): (() => never) =>
    function () {
      throw new Error(`${what} is not available in a workflow, which must run the same way when it is resumed. ${why}`)
    }
  const clock = (what: string): (() => never) => banned(what, 'It has no clock: pass the time in args.')
  const collector = (what: string): (() => never) => banned(what, 'Use a plain reference or a Map.')

  Date.now = clock('Date.now()')
  Math.random = banned('Math.random()', "It has no randomness: pass a seed in args, or use an item's index.")
  const OnlyGivenDates = new Proxy(Date, {
    apply: clock('Date()'),
    construct: (target, given, newTarget) =>
      given.length === 0 ? clock('new Date() with no argument')() : Reflect.construct(target, given, newTarget),
  })
  Date.prototype.constructor = OnlyGivenDates
  Object.assign(globalThis, {
    Date: OnlyGivenDates,
    performance: new Proxy({}, { get: clock('performance') }),
    WeakRef: collector('WeakRef'),
    FinalizationRegistry: collector('FinalizationRegistry'),
  })
}
