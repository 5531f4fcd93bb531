export interface Values {
  /** Throws where JSON would lose something. `name` is what the message calls the value. */
  toJson: (value: unknown, name: string) => string
  /** Any value as text, for a person. It never throws. */
  show: (value: unknown) => string
  /** Only an `Error` has a stack. Any other value is given this line by setting it as the result's `value`. */
  mark: () => object
  /** The line at which a value was thrown, as " at line 3", or "". */
  whereOf: (error: unknown) => string
  /** A thrown value, with the fix where we know one. */
  describe: (error: unknown) => string
}

/** It runs in the VM, sent as text, so it can use nothing around it. */
export function makeValues(): Values {
  const { stringify } = JSON
  const MAX_LEVELS = 100
  const MAX_MARKED = 1000
  const sites = new Map<unknown, Error>()
  /** These stay undefined, since scripts test for them with `typeof`. */
  const MISSING: [RegExp, string][] = [
    [
      /^(require|module|exports|__dirname|__filename|fs|path|Buffer|Bun|Deno) is not defined|^could not load module/,
      'A workflow has no modules or files: list paths with glob(), and have an agent read or run things.',
    ],
    [/^process is not defined/, 'A workflow has no process or environment: pass what it needs in args.'],
    [/^(fetch|XMLHttpRequest|WebSocket) is not defined/, 'A workflow has no network: have an agent fetch it.'],
    [
      /^((set|clear)(Timeout|Interval|Immediate)|sleep) is not defined/,
      'A workflow has no clock or timers. Leave out the wait: its agents sit out rate limits and outages by themselves.',
    ],
    [/^crypto is not defined/, "A workflow has no randomness: pass a seed in args, or use an item's index."],
    [/^Intl is not defined/, 'A workflow has no locale or time zone: use toFixed() or toISOString().'],
    [/^structuredClone is not defined/, 'Use JSON.parse(JSON.stringify(value)).'],
    [/^Maximum call stack size/, 'The recursion is endless or too deep: use a loop.'],
  ]

  function faultOf(value: unknown): string | undefined {
    if (typeof value === 'number') return Number.isFinite(value) ? undefined : `${value}. Give null or a string`
    if (typeof value === 'bigint') return 'a BigInt. Give a number or a string'
    if (typeof value === 'function') return 'a function. Give its result'
    if (typeof value === 'symbol') return 'a symbol. Give a string'
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return undefined
    if (value instanceof Promise) return 'a promise. Await it first, or all of a list with parallel()'
    if (value instanceof Map) return 'a Map. Give Object.fromEntries(map)'
    if (value instanceof RegExp) return 'a RegExp. Give a string'
    return Symbol.iterator in value ? 'a Set or another iterable. Give a list, as [...items]' : undefined
  }

  function toJson(whole: unknown, name: string): string {
    const holders: unknown[] = []
    const keys: string[] = []
    return stringify(whole, function (this: unknown, key, given: unknown) {
      while (holders.length > 0 && holders[holders.length - 1] !== this) {
        holders.pop()
        keys.pop()
      }
      if (typeof given === 'string') return given
      const value = given instanceof Error ? Object.assign({ name: given.name, message: given.message }, given) : given
      const fault = holders.includes(value)
        ? 'an object that holds itself. Leave out that reference'
        : holders.length > MAX_LEVELS
          ? `over ${MAX_LEVELS} levels deep. Flatten it`
          : faultOf(value)
      if (fault !== undefined) {
        const path = [...keys, key].slice(1, 9).map((each) => (/^\d+$/.test(each) ? `[${each}]` : `.${each}`))
        throw new TypeError(`JSON cannot hold ${name}${path.join('')}: it is ${fault}.`)
      }
      if (typeof value === 'object' && value !== null) {
        holders.push(value)
        keys.push(key)
      }
      return value
    })
  }

  function show(value: unknown): string {
    const plain = (_: string, each: unknown): unknown => {
      if (each instanceof Map || each instanceof Set) return [...each]
      return each instanceof Error || typeof each === 'bigint' ? String(each) : each
    }
    try {
      if (value instanceof Promise) return '[a promise]'
      if (value instanceof Error || value instanceof RegExp) return `${value}`
      return typeof value === 'object' ? (stringify(value, plain) ?? 'undefined') : String(value as string)
    } catch {
      return '[an object that cannot be shown]'
    }
  }

  function mark(): object {
    const site = new Error()
    return {
      set value(thrown: unknown) {
        if (thrown instanceof Error) return
        if (sites.size === MAX_MARKED) sites.clear()
        sites.set(thrown, site)
      },
    }
  }

  function whereOf(error: unknown): string {
    try {
      const made = error instanceof Error ? error : sites.get(error)
      // The stack of a script's own kind of error begins in its constructor.
      const frames = (made?.stack ?? '')
        .split('\n')
        .filter((frame) => !frame.includes(`at ${made?.constructor.name} (`))
      const [, name, line] = /[( ]script(?: (".*"))?:(\d+):\d+\)?$/m.exec(frames.join('\n')) ?? []
      return line === undefined ? '' : ` at line ${line}${name === undefined ? '' : ` of ${name}`}`
    } catch {
      return ''
    }
  }

  function describe(error: unknown): string {
    const text = show(error)
    const message = text.replace(/^(Reference|Range)Error: /, '')
    const fix = message === text ? undefined : MISSING.find(([pattern]) => pattern.test(message))?.[1]
    return fix === undefined ? text : `${text}. ${fix}`
  }

  return { toJson, show, mark, whereOf, describe }
}
