import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const REPOSITORY = fileURLToPath(new URL('..', import.meta.url))

const read = (path: string) => readFileSync(join(REPOSITORY, path), 'utf8')
const exists = (path: string) => existsSync(join(REPOSITORY, path))
const matches = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, found = '']) => found)

function filesIn(folder: string, extension: string) {
  const names = readdirSync(join(REPOSITORY, folder), { recursive: true, encoding: 'utf8' })
  return names.filter((name) => name.endsWith(extension)).map((name) => join(folder, name))
}

const PAGES = ['README.md', 'CONTRIBUTING.md', ...filesIn('docs', '.md')]

/** Code blocks have no links or headings, though they may hold what looks like one. */
const proseOf = (page: string) => read(page).replace(/^ *```[^]*?^ *```/gm, '')

/** As GitHub makes them from headings. */
function anchorsOf(page: string) {
  return matches(proseOf(page), /^#+ (.+)$/gm).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  )
}

const relativeLinksOf = (page: string) => matches(proseOf(page), /\]\((?![a-z]+:)([^)\s]+)/g)

function resolves(link: string, page: string) {
  const [path, anchor] = link.split('#')
  const target = path ? join(dirname(page), path) : page
  return exists(target) && (anchor === undefined || anchorsOf(target).includes(anchor))
}

test.each(PAGES)('every relative link and anchor in %s resolves', (page) => {
  expect(relativeLinksOf(page).filter((link) => !resolves(link, page))).toEqual([])
})

test.each(PAGES)('every path of this repository that %s names exists', (page) => {
  const paths = matches(read(page), /(?<![\w/.-])((?:src|test|scripts|examples|bench)\/[\w/.-]*[\w/])/g)

  expect(paths.filter((path) => !exists(path))).toEqual([])
})

test('the README links to every page', () => {
  const linked = relativeLinksOf('README.md').map((link) => join(link.replace(/#.*/, '')))

  expect(PAGES.filter((page) => !linked.includes(page))).toEqual(['README.md'])
})

test('every page that the source names exists', () => {
  const named = filesIn('src', '.ts').flatMap((file) => matches(read(file), /(?<![\w/])(docs\/[\w-]+\.md)/g))

  expect(named.filter((page) => !exists(page))).toEqual([])
})
