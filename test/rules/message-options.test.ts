import { rmSync, symlinkSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { describe, expect, test } from 'vitest'
import { WINDOWS } from '../support/system.ts'
import { gate } from '../support/gate.ts'
import { refusal, type Stage, stage } from './stage.ts'

const PNG = Buffer.from('89504e470d0a1a0a00000000', 'hex')

/** Lets the puppet take images, an effort and a change of model. */
function enable({ puppet: { provider } }: Stage) {
  Object.assign(provider.capabilities, { model: true, effort: true })
  provider.prepareContinuable = ({ model }) => ({ model })
  provider.driver.switchModel = ({ model }) => model?.toLowerCase()
  provider.driver.whyNoFile = ({ mediaType }) => (mediaType === 'image/png' ? undefined : 'it reads no PDF')
}

describe('files', () => {
  test('reach the child as they were when the message was accepted, after a restart too', async () => {
    const s = await stage()
    enable(s)
    const image = s.world.write(join(s.world.root, 'outside', 'shot.txt'), PNG)
    const { id } = await s.hold('first')
    await s.runtime.followup(id, 'hold second', { files: [image] })
    rmSync(image)

    await s.restart()
    await s.runtime.followup(id, 'go on')

    const { turn, launch } = await s.puppet.held('hold second')
    const files = [{ path: image, mediaType: 'image/png', data: PNG.toString('base64') }]
    expect(turn.files).toEqual(files)
    expect(launch.history().at(-1)).toMatchObject({ text: 'hold second', files })
  })

  test('of text reach any provider, however they were saved', async () => {
    const s = await stage()
    s.world.write('plain.md', 'Grüße')
    s.world.write('wide.md', Buffer.from('\ufeffKöln', 'utf16le'))

    const { label } = await s.run('Read these', { files: ['plain.md', 'wide.md'] })

    expect(s.puppet.inputs[0]).toMatch(/^Read these\n\n.*plain\.md"\]\nGrüße\n.*wide\.md"\]\nKöln\n/s)
    expect(label).toBe('Read these')
  })

  test('are found by a name that was pasted, or typed as it looks', async () => {
    const s = await stage()
    const path = s.world.write(join(s.world.home, 'Desktop', 'Shot (2) 9.41\u202fAM.txt'), 'pelican')
    const typed = path.replace('\u202f', ' ')
    const dragged = WINDOWS ? [] : [path.replace(/[ ()]/g, '\\$&')]
    const files = [typed, `"${typed}"`, `'${path}' `, ...dragged, pathToFileURL(path).href]

    await s.run('Read these', { files })

    expect(s.puppet.inputs[0].split(`${JSON.stringify(path)}]\npelican`)).toHaveLength(files.length + 1)
  })

  test('that are missing, hidden, unreadable to the model or too large are refused by name', async () => {
    const s = await stage()
    const { home, workspace } = s.world
    const write = (path: string, content: string | Buffer) => s.world.write(path, content)
    symlinkSync(write(join(home, '.ssh', 'id_ed25519'), 'key'), join(workspace, 'link'))
    write('folder/a.png', PNG)
    write('a.zip', Buffer.from('PK\x03\x04\0\0'))
    write('latin.txt', Buffer.from('Köln', 'latin1'))
    truncateSync(write('huge.png', PNG), 20 * 2 ** 20 + 1)
    write('long.log', 'x'.repeat(4 * 2 ** 20))
    const refusals = {
      'gone.png': refusal('INVALID_ARGUMENT', 'gone.png', 'there is no'),
      '~/.ssh/id_ed25519': refusal('UNAUTHORIZED', 'id_ed25519'),
      '"~/.ssh/id_ed25519"': refusal('UNAUTHORIZED', 'id_ed25519'),
      '~/.SSH/id_ed25519': refusal('UNAUTHORIZED', 'id_ed25519'),
      'https://site.test/a.png': refusal('INVALID_ARGUMENT', 'a.png', 'not a path'),
      'long.log': refusal('LIMIT_EXCEEDED', 'long.log', '4 MB'),
      link: refusal('UNAUTHORIZED', '"link"'),
      folder: refusal('INVALID_ARGUMENT', '"folder"', 'is a folder'),
      'folder/a.png': refusal('UNSUPPORTED_CAPABILITY', 'a.png', 'takes only text'),
      'a.zip': refusal('INVALID_ARGUMENT', 'a.zip', 'not UTF-8 text'),
      'latin.txt': refusal('INVALID_ARGUMENT', 'latin.txt', 'not UTF-8 text'),
      'huge.png': refusal('LIMIT_EXCEEDED', 'huge.png', '20 MB'),
    }

    for (const [path, expected] of Object.entries(refusals))
      await expect(s.begin('look', { files: [path] }), path).rejects.toMatchObject(expected)
    s.expectNothingCreated()
  })

  test("are read from a child's own folder, only where it may read, and not at all by one without read_file", async () => {
    const s = await stage()
    s.puppet.provider.toolNames = () => ['read_file']
    s.world.write('web/note.txt', 'pelican')
    const outside = s.world.write(join(s.world.root, 'outside', 'note.txt'), 'heron')
    const [reader, blind] = [await s.hold('a', { cwd: 'web' }), await s.hold('b', { denyTools: ['read_file'] })]

    expect((await reader.call('subagent', { prompt: 'echo', files: ['note.txt'] })).text).toContain('pelican')
    expect(await reader.call('subagent', { prompt: 'echo', files: [outside] })).toMatchObject({
      isError: true,
      text: expect.stringMatching(/UNAUTHORIZED.*outside the folders/),
    })
    expect(await blind.call('subagent', { prompt: 'echo', files: ['web/note.txt'] })).toMatchObject({
      isError: true,
      text: expect.stringMatching(/UNAUTHORIZED.*read_file/),
    })
  })
})

describe('a follow-up with model or effort', () => {
  test('changes them from its own turn on, and for good', async () => {
    const s = await stage()
    enable(s)
    const first = await s.hold('first', { model: 'small', effort: 'low' })
    await s.runtime.followup(first.id, 'unchanged')
    await s.runtime.followup(first.id, 'larger', { model: 'LARGE' })
    await s.runtime.followup(first.id, 'harder', { effort: 'max' })
    first.finish()
    expect((await s.settled(first.id)).model).toBe('large')

    await s.restart()
    await s.ask(first.id, 'later')

    expect(s.puppet.launches.map(({ descriptor }) => `${descriptor.model} ${descriptor.effort}`)).toEqual([
      'small low',
      'large low',
      'large max',
      'large max',
    ])
  })

  test('is refused, and queues nothing, where the provider cannot or a named agent fixes the model', async () => {
    const s = await stage({ settings: { agents: { fixed: { model: 'small' } } } })
    const plain = await s.run('one')
    await expect(s.runtime.followup(plain.agent_id, 'two', { effort: 'high' })).rejects.toMatchObject(
      refusal('UNSUPPORTED_CAPABILITY', 'effort'),
    )
    enable(s)
    const named = await s.run('three', { agent: 'fixed' })
    await expect(s.runtime.followup(named.agent_id, 'four', { model: 'large' })).rejects.toMatchObject(
      refusal('INVALID_ARGUMENT', 'fixes its model'),
    )

    expect([plain, named].map(({ agent_id }) => s.logged(agent_id, 'message').length)).toEqual([1, 1])
  })
})

test("a call's effort is refused by a provider that has none, and a named agent's is named in the notes", async () => {
  const s = await stage({ settings: { agents: { deep: { effort: 'high' } } } })

  await expect(s.begin('task', { effort: 'low' })).rejects.toMatchObject(refusal('UNSUPPORTED_CAPABILITY', 'effort'))
  expect((await s.run('task', { agent: 'deep' })).notes).toEqual([expect.stringContaining('effort "high"')])

  enable(s)
  await s.run('task', { agent: 'deep' })
  await s.run('task', { agent: 'deep', effort: 'low' })
  expect(s.puppet.launches.map(({ descriptor }) => descriptor.effort)).toEqual([undefined, 'high', 'low'])
})

test('a child is listed as waiting for its model only while it does', async () => {
  const s = await stage()
  const { turn } = await s.hold('a')
  const outage = gate()

  const waiting = turn.waitForModel(outage.pass())
  expect(await s.runtime.listChildren()).toMatchObject([{ status: 'running', waiting_for: 'model' }])

  outage.open()
  await waiting
  expect((await s.runtime.listChildren())[0]).not.toHaveProperty('waiting_for')
})
