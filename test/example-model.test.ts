import { readdirSync, readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { expect, test } from 'vitest'
import { EXAMPLE_MODEL } from '../src/runtime/contract/example-model.ts'

const REPOSITORY = resolve(import.meta.dirname, '..')
const ALIASES = join('src', 'runtime', 'contract', 'example-model.ts')

/** A model's id has a version, unlike `claude-code`. OpenRouter spells it with a dot. */
const MODEL_ID = /claude-(?:[a-z]+-)?\d+(?:[.-]\d+)*(?:-(?:opus|sonnet|haiku))?/g

const filesIn = (folder: string) =>
  readdirSync(join(REPOSITORY, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(md|json|html|m?js|tsx?)$/.test(name))
    .map((name) => join(folder, name))

test('no page, script or source names an Anthropic model other than the example, but for the table of aliases', () => {
  const files = ['README.md', 'CONTRIBUTING.md', ...['docs', 'examples', 'scripts', 'bench', 'src'].flatMap(filesIn)]

  const named = files
    .filter((file) => file !== ALIASES)
    .flatMap((file) =>
      [...readFileSync(join(REPOSITORY, file), 'utf8').matchAll(MODEL_ID)].map(([id]) => ({ file, id })),
    )

  expect(named.map(({ file }) => file)).toContain('README.md')
  expect(named.filter(({ id }) => `anthropic/${id.replaceAll('.', '-')}` !== EXAMPLE_MODEL)).toEqual([])
})
