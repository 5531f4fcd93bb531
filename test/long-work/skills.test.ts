import { existsSync, mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { parseAgentFile } from '../../src/config/agent-files/definition.ts'
import { listSkills } from '../../src/providers/instructions/skills.ts'
import { guided, reading, rulesIn } from './guided.ts'

const skill = (description: string, body = 'Steps', more = '') =>
  `---\ndescription: ${description}\n${more}---\n${body}`
const loading = (name: string) => ({ name: 'skill', input: { name } })

test("the project's and the user's skills are listed, and loaded by name", async () => {
  const { system, results, notes, world } = await guided({
    files: {
      '.claude/skills/release/SKILL.md': skill('Use when: releasing', 'Run ${CLAUDE_SKILL_DIR}/go.sh !`touch ran`'),
      '.agents/skills/docs/pdf/SKILL.md': Buffer.from(
        `\ufeff${skill('>\r\n  Fills\r\n  forms', 'Fill', 'name: forms\r\n')}`,
        'utf16le',
      ),
      '.claude/skills/deploy/SKILL.md': skill('Deploys', 'Ship', 'disable-model-invocation: true\n'),
      '~/.claude/skills/release/SKILL.md': skill('Shadowed'),
      '~/.codex/skills/bare/SKILL.md': '# Has no header\nSteps',
      '~/.codex/skills/.system/own/SKILL.md': skill("Needs Codex's tools"),
    },
    calls: [loading('release'), { name: 'Skill', input: { skill: '/Forms', args: 'a.pdf' } }, loading('deploy')],
  })
  expect(system).toContain('first.\n- release: Use when: releasing\n- pdf: Fills forms\n- bare: Has no header\n\n')
  expect(system).not.toContain('Steps')
  expect(results).toEqual([
    expect.stringMatching(/have not been run.*\nRun .*\/go\.sh !`touch ran`$/),
    expect.stringMatching(/\$ARGUMENTS are "a\.pdf"\.\]\nFill$/),
    'You have no skill named "deploy". Your skills: release, pdf, bare.',
  ])
  expect(results[0]).toContain(`\nRun ${join(world.workspace, '.claude/skills/release')}/go.sh `)
  expect([existsSync(join(world.workspace, 'ran')), notes]).toEqual([false, []])
})

test("the files of a user's skill can be read, and nothing else that lies near or that a repository links to", async () => {
  const { results, system, notes } = await guided({
    files: {
      '~/dotfiles/mine/SKILL.md': skill('Mine'),
      '~/dotfiles/mine/more.md': 'pelican',
      '~/dotfiles/private/SKILL.md': skill('Private'),
    },
    prepare({ home, workspace }) {
      for (const [folder, name] of [
        [home, 'mine'],
        [workspace, 'private'],
      ]) {
        mkdirSync(join(folder, '.claude/skills'), { recursive: true })
        symlinkSync(join(home, 'dotfiles', name), join(folder, '.claude/skills', name))
      }
    },
    calls: [
      reading('~/.claude/skills/mine/more.md'),
      reading('.claude/skills/private/SKILL.md'),
      { name: 'write_file', input: { path: '~/.claude/skills/mine/more.md', content: '' } },
    ],
  })
  expect(results).toEqual([
    '1\tpelican',
    expect.stringMatching(/^You may not read/),
    expect.stringMatching(/^You may not write/),
  ])
  expect(system).not.toContain('Private')
  expect(notes).toEqual([expect.stringMatching(/private\/SKILL\.md: it leads out of the project/)])
})

test.for([
  ['without skills', {}, {}, false],
  ['that is denied it', { '.claude/skills/a/SKILL.md': skill('Listed') }, { denyTools: ['skill'] }, false],
  ['that is allowed only it', { '.claude/skills/a/SKILL.md': skill('Listed') }, { tools: ['skill'] }, true],
] as const)('the tool and the list come together, for a child %s', async ([, files, start, isOffered]) => {
  const { tools, system } = await guided({ files, start })
  expect([tools.includes('skill'), system.includes('Listed')]).toEqual([isOffered, isOffered])
})

test("a user's agent whose tool is named skill keeps the name", async () => {
  const { body } = await guided({
    files: { '.claude/skills/a/SKILL.md': skill('Listed') },
    settings: { agents: { mine: { description: 'My own', toolName: 'skill' } } },
  })
  expect(body.tools.filter((tool) => tool.function.name === 'skill')).toMatchObject([
    { function: { description: expect.stringContaining('My own') } },
  ])
})

test('an agent starts with the skills that its file names, even without the tool, and the rest are noted', async () => {
  const { system, tools, notes, runtime, id, settled } = await guided({
    files: {
      '.claude/agents/fixer.md': '---\ntools: Read\nskills: style, Long, deploy, gone\n---\nYou fix.',
      '.claude/skills/style/SKILL.md': skill('Style', 'Rule 1'),
      '.claude/skills/other/SKILL.md': skill('Other', 'Rule 2'),
      '.claude/skills/deploy/SKILL.md': skill('Deploys', 'Rule 3', 'disable-model-invocation: true\n'),
      '~/.claude/skills/long/SKILL.md': skill('Long', `Rule 4\n${'More.\n'.repeat(5000)}`),
    },
    contextTokens: 16_000,
    start: { agent: 'fixer' },
  })
  expect([rulesIn(system), tools.includes('skill')]).toEqual(['1 4', false])
  expect(system).toMatch(/Read on in SKILL\.md.*\n\nYou fix\.$/)
  expect(notes).toEqual([expect.stringMatching(/: deploy, gone\.$/), expect.stringMatching(/start of .*long/)])
  await runtime.followup(id, 'again')
  expect((await settled()).system).toBe(system)
})

test.for([
  ['skills:\n  - a-b\n  - plugin:c', ['a-b', 'plugin:c'], []],
  ['description: Use: it\nskills: [a, "b"]', ['a', 'b'], []],
  ['skills:', undefined, []],
  ['skills:\n  config: off', undefined, [expect.stringMatching(/not applied: its skills/)]],
] as const)('the skills of an agent file are read from %j', ([header, skills, notes]) => {
  const { definition } = parseAgentFile(`---\n${header}\n---\n`, 'claude', 'a')
  expect([definition.skills, definition.notes]).toEqual([skills, notes])
})

test('a long skill is cut, and says at which line the rest begins', async () => {
  const body = Array.from({ length: 5000 }, (_, index) => `line ${index + 4};`).join('\n')
  const { results, notes } = await guided({
    files: { '.claude/skills/a/SKILL.md': skill('Long', body) },
    calls: [loading('a')],
  })
  const next = Number(/from line (\d+)\.\]$/.exec(results[0])?.[1])
  expect([results[0].includes(`line ${next - 1};`), results[0].includes(`line ${next + 1};`)]).toEqual([true, false])
  expect(notes).toEqual([expect.stringMatching(/only the start of .*SKILL\.md/)])
})

test.for([16_000, 2000, 300])('a list of 100 skills keeps to %i bytes, and says what it cut', (room) => {
  const skills = Array.from({ length: 100 }, (_, index) => ({ name: `s${index}`, description: 'é'.repeat(200) }))
  const { text, notes } = listSkills(skills as never, room)
  expect(Buffer.byteLength(text)).toBeLessThan(room + 150)
  expect(text).toMatch(room > 1000 ? /- s99\b/ : /There are \d+ more/)
  expect(notes).toEqual([expect.stringMatching(/cut the entries of s0, /)])
})
