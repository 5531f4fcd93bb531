import { runInNewContext } from 'node:vm'
import type { Ajv, ValidateFunction } from 'ajv'
import { messageOf, Refusal } from '../contract/errors.ts'
import { asksForValue, type JsonObject } from '../contract/events.ts'

const MAX_BYTES = 64 * 1024
const MAX_LEVELS = 32
const MAX_CHECK_MS = 1000

/** Returns what is wrong with a value, if anything. */
export type Validator = (value: unknown) => string | undefined

let dialects: Promise<Record<'2020' | '2019' | '07', Ajv>> | undefined

async function loadDialects(): Promise<Record<'2020' | '2019' | '07', Ajv>> {
  const [{ Ajv }, { Ajv2019 }, { Ajv2020 }, formats] = await Promise.all([
    import('ajv'),
    import('ajv/dist/2019.js'),
    import('ajv/dist/2020.js'),
    import('ajv-formats'),
  ]).then(([a, b, c, d]) => [a.default, b.default, c.default, d.default] as const)
  const options = { strict: false, allErrors: true, logger: false } as const
  const all = { '2020': new Ajv2020(options), '2019': new Ajv2019(options), '07': new Ajv(options) }
  for (const ajv of Object.values(all)) formats.default(ajv)
  return all
}

function isDeeper(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false
  return levels === 0 || Object.values(value).some((inner) => isDeeper(inner, levels - 1))
}

/** The schema as it is logged, or a refusal. */
export async function acceptSchema(schema: JsonObject): Promise<JsonObject> {
  if (!asksForValue(schema)) return schema
  if (isDeeper(schema, MAX_LEVELS)) {
    throw new Refusal('LIMIT_EXCEEDED', `output_schema is nested deeper than ${MAX_LEVELS} levels. Flatten it.`)
  }
  if (Buffer.byteLength(JSON.stringify(schema)) > MAX_BYTES) {
    throw new Refusal('LIMIT_EXCEEDED', 'output_schema is over 64 KB. Shorten it.')
  }
  const rooted = { type: 'object', ...schema }
  if (rooted.type !== 'object') {
    throw new Refusal(
      'INVALID_ARGUMENT',
      'output_schema must have "type": "object" at its root. Wrap the value in a property.',
    )
  }
  await compileSchema(rooted)
  return rooted
}

export async function compileSchema({ $schema, ...schema }: JsonObject): Promise<Validator> {
  const all = await (dialects ??= loadDialects())
  // Drafts 4 and 6 are read as 7, so draft 4's `id` and boolean `exclusiveMinimum` are refused.
  const declared = typeof $schema === 'string' ? /2020|2019|draft-0/.exec($schema)?.[0] : undefined
  // Models seldom declare a draft, and write the tuples of draft 7 as often as those of 2020.
  const guessed = all['2020'].validateSchema(schema) ? all['2020'] : all['07']
  const ajv = declared === undefined ? guessed : all[declared === '2020' || declared === '2019' ? declared : '07']
  let validate: ValidateFunction
  try {
    // `$async` would turn the verdict into a promise, which is always truthy.
    validate = ajv.compile({ ...schema, $async: false })
  } catch (error) {
    throw new Refusal('INVALID_ARGUMENT', `output_schema is not a valid JSON Schema: ${messageOf(error)}. Correct it.`)
  } finally {
    ajv.removeSchema()
  }
  return (value) => {
    try {
      // Only a script's timeout can stop a `pattern` that backtracks for ever, and with it every agent here.
      if (runInNewContext('check()', { check: () => validate(value) }, { timeout: MAX_CHECK_MS })) return undefined
      return ajv.errorsText(validate.errors?.slice(0, 20), { dataVar: 'value' })
    } catch (error) {
      return `it could not be checked against the schema (${messageOf(error)}). Give a shorter or simpler value`
    }
  }
}
