import { deflateSync } from 'node:zlib'
import { PhotonImage } from '@silvia-odwyer/photon-node'
import { describe, expect, test } from 'vitest'
import { tokensOfFile } from '../../src/providers/in-process/models/files/file-size.ts'
import type { Script } from '../support/scripted-model.ts'
import { envFor, MODELS, startChild } from './child.ts'

const [ANTHROPIC, OPENAI, GOOGLE, DEEPSEEK, COMPATIBLE] = MODELS

function png(name: string, height = 1) {
  const header = Buffer.from('89504e470d0a1a0a0000000d494844520000000100000000', 'hex')
  header.writeUInt32BE(height, 20)
  return Buffer.concat([header, Buffer.from(`<${name}>`)])
}
const pdf = (pages: number) => Buffer.from(`%PDF-1.7\n${'<< /Type /Page >>\n'.repeat(pages)}`)
const FILES = { 'a.png': png('a'), 'b.png': png('b'), 'bad.png': png('bad'), 'doc.pdf': pdf(1) }
type Name = keyof typeof FILES

const base64 = (name: Name) => FILES[name].toString('base64')
const shownIn = ({ body }) =>
  (Object.keys(FILES) as Name[]).filter((name) => JSON.stringify(body).includes(base64(name)))
const read = (...paths: string[]) => ({ calls: paths.map((path) => ({ name: 'read_file', input: { path } })) })
const isSummary = ({ system }) => system.startsWith('You summarise')

async function childWithFiles(script: Script, options: Parameters<typeof startChild>[1] = {}) {
  const child = await startChild(script, options)
  for (const [name, bytes] of Object.entries(FILES)) child.world.write(name, bytes)
  const ask = async (prompt: string, files?: string[]) => {
    if (child.id) await child.runtime.followup(child.id, prompt, { files })
    else child.id = (await child.runtime.startContinuable({ prompt, files })).id
    return child.settled()
  }
  return Object.assign(child, { ask })
}

const dataUrl = (type: string, name: Name) => `data:${type};base64,${base64(name)}`

describe.for([
  {
    model: ANTHROPIC,
    image: (name: Name) => ({ type: 'image', source: { type: 'base64', media_type: 'image/png', data: base64(name) } }),
    document: { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: base64('doc.pdf') } },
    attached: (body) => body.messages[0].content,
    returned: (body) => body.messages[2].content.flatMap(({ content }) => content),
  },
  {
    model: OPENAI,
    image: (name: Name) => ({ type: 'input_image', image_url: dataUrl('image/png', name) }),
    document: { type: 'input_file', filename: 'doc.pdf', file_data: dataUrl('application/pdf', 'doc.pdf') },
    attached: (body) => body.input.find(({ role }) => role === 'user').content,
    returned: (body) => body.input.flatMap(({ output = [] }) => output),
  },
  {
    model: GOOGLE,
    image: (name: Name) => ({ inlineData: { mimeType: 'image/png', data: base64(name) } }),
    document: { inlineData: { mimeType: 'application/pdf', data: base64('doc.pdf') } },
    attached: (body) => body.contents[0].parts,
    returned: (body) => body.contents[2].parts.flatMap(({ functionResponse }) => functionResponse.parts),
  },
  {
    model: COMPATIBLE,
    image: (name: Name) => ({ type: 'image_url', image_url: { url: dataUrl('image/png', name) } }),
    document: { type: 'file', file: { filename: 'doc.pdf', file_data: dataUrl('application/pdf', 'doc.pdf') } },
    attached: (body) => body.messages[1].content,
    // This format has no place for a file in a result.
    returned: (body) => body.messages.findLast(({ role }) => role === 'user').content,
  },
])('$model', ({ model, image, document, attached, returned }) => {
  test("gets a message's and a tool's images and PDFs in its own form, and again after a restart", async () => {
    const replies = [read('b.png', 'doc.pdf')]
    const child = await childWithFiles(() => replies.shift() ?? 'seen', { model })
    expect(await child.ask('Look.', ['a.png', 'doc.pdf'])).toMatchObject({ stop_reason: 'completed' })
    const { body } = child.requests[1]
    const holding = (...parts: object[]) => expect.arrayContaining(parts.map((part) => expect.objectContaining(part)))
    expect(attached(body)).toEqual(holding(image('a.png'), document))
    expect(returned(body)).toEqual(holding(image('b.png'), document))

    await child.runtime.close()
    for (const name of Object.keys(FILES)) child.world.write(name, 'changed')
    const runtime = await child.world.runtime({ env: { SUBAGENT_MODEL: model, ...envFor(child.world.model.url) } })
    await runtime.followup(child.id, 'Again.')
    await runtime.wait([child.id])
    expect(child.requests).toHaveLength(3)
    expect(shownIn(child.requests[2])).toEqual(['a.png', 'b.png', 'doc.pdf'])
  })
})

test('an image that is too long or has too many bytes is scaled down, attached or read, and the model is told', async () => {
  const grey = (width: number, height: number) =>
    Buffer.from(new PhotonImage(new Uint8Array(width * height * 4).fill(128), width, height).get_bytes())
  const child = await childWithFiles(({ results }) => (results.length > 0 ? 'seen' : read('heavy.png')), {
    model: ANTHROPIC,
  })
  child.world.write('long.png', grey(20, 10_000))
  child.world.write('heavy.png', Buffer.concat([grey(30, 20)], 4_000_000))

  expect((await child.ask('Look.', ['long.png'])).output).toBe('seen')

  const sent = JSON.stringify(child.world.model.requests.at(-1)?.body)
  const sizes = [...sent.matchAll(/"image\/jpeg","data":"([^"]+)"/g)].map(([, data = '']) => {
    const image = PhotonImage.new_from_byteslice(Buffer.from(data, 'base64'))
    return [image.get_width(), image.get_height()]
  })
  expect(sizes).toEqual([
    [16, 8000],
    [30, 20],
  ])
  expect(sent).toMatch(/has 20x10000 pixels, and is shown as a JPEG of 16x8000.*has 30x20 pixels/)
})

describe('a file that the model cannot take', () => {
  test.for([
    [DEEPSEEK, 'x.png', png('x'), 'takes only text'],
    [GOOGLE, 'x.gif', Buffer.from('GIF89a'), 'takes no GIF files'],
    [ANTHROPIC, 'x.png', png('x', 9000), 'a side of over 8000 pixels'],
    [ANTHROPIC, 'x.png', Buffer.concat([png('x')], 4_000_000), 'of over 3.75 MB'],
    [COMPATIBLE, 'x.pdf', pdf(100), 'too many for the context'],
    [COMPATIBLE, 'x.log', 'a line\n'.repeat(100_000), 'too many for the context'],
  ] as const)('is refused by name, and starts nothing (%#)', async ([model, name, bytes, why]) => {
    const child = await childWithFiles(() => 'ok', { model })
    child.world.write(name, bytes)
    await expect(child.ask('Look.', [name])).rejects.toThrow(new RegExp(`"${name}" cannot be attached: .*${why}`))
    expect(child.world.logs()).toEqual([])
  })

  test.for([
    [DEEPSEEK, 'takes only text'],
    [ANTHROPIC, 'too many for the context'],
  ])('is named to the child that read it, and costs it no compaction (%s)', async ([model, why]) => {
    const child = await childWithFiles(({ results }) => results[0] ?? read('long.pdf'), { model })
    child.world.write('long.pdf', pdf(1000))
    expect((await child.ask('Look.')).output).toMatch(new RegExp(`You cannot see ".*long\\.pdf": .*${why}`))
    expect(child.requests.map(({ body }) => JSON.stringify(body).includes(btoa('%PDF-1')))).toEqual([false, false])
    expect(child.facts('compacted')).toEqual([])
  })

  test('is named to the parent when the child moves to that model', async () => {
    const child = await startChild(() => 'ok', { model: ANTHROPIC, endpoints: () => ({ deepseek: {} }) })
    child.world.write('a.png', FILES['a.png'])
    const { id } = await child.runtime.startContinuable({ prompt: 'Look.', files: ['a.png'] })
    await child.settled(id)
    await child.runtime.followup(id, 'Again.', { model: DEEPSEEK })
    expect((await child.settled(id)).notes).toEqual([expect.stringMatching(/not shown ".*a\.png": .*only text/)])
    expect(child.requests.map(shownIn)).toEqual([['a.png'], []])
  })
})

describe('a file that the API refuses', () => {
  const refusingBad =
    (script: Script = () => 'ok'): Script =>
    (request) =>
      shownIn(request).includes('bad.png') ? { status: 400, error: 'Could not process image' } : script(request)

  test('is left out by name, and does not take a later one with it', async () => {
    const child = await childWithFiles(refusingBad(), { model: ANTHROPIC })
    const leftOut = {
      stop_reason: 'completed',
      notes: [expect.stringMatching(/without "[^"]*bad\.png"\. .*Could not process/)],
    }
    expect(await child.ask('Look.', ['bad.png'])).toMatchObject(leftOut)
    expect(child.requests[1].input).toMatch(/You cannot see ".*bad\.png"/)
    expect(await child.ask('Then this.', ['a.png'])).toMatchObject({ stop_reason: 'completed' })
    expect(child.requests.map(shownIn)).toEqual([['bad.png'], [], ['a.png']])
  })

  test('is not sent again by a fork, but is once it is attached again or the model changes', async () => {
    const child = await childWithFiles(refusingBad(), { model: ANTHROPIC, endpoints: () => ({ openai: {} }) })
    await child.ask('Look.', ['bad.png'])
    child.world.model.script = () => 'ok'
    for (const more of [{}, { files: ['bad.png'] }, { model: OPENAI }])
      await (await child.runtime.start({ prompt: 'Again.', forkFrom: child.id, ...more })).result
    expect(child.requests.slice(2).map(shownIn)).toEqual([[], ['bad.png'], ['bad.png']])
  })

  test('does not take an earlier one with it', async () => {
    const child = await childWithFiles(
      refusingBad(({ results }) => results[0] ?? read('bad.png')),
      { model: ANTHROPIC },
    )
    const { output, notes } = await child.ask('Look.', ['a.png'])
    expect(output).toMatch(/You cannot see ".*bad\.png"/)
    expect(notes).toEqual([expect.not.stringContaining('a.png')])
    expect(shownIn(child.requests.at(-1))).toEqual(['a.png'])
  })

  test('is not blamed for an error that stays without it', async () => {
    const child = await childWithFiles(() => ({ status: 400, error: 'Unknown field image_size' }), { model: ANTHROPIC })
    const settlement = await child.ask('Look.', ['a.png'])
    expect(settlement).toMatchObject({ stop_reason: 'error', diagnostic: expect.stringContaining('image_size') })
    expect(settlement.notes).toBeUndefined()
    expect(child.requests.map(shownIn)).toEqual([['a.png'], []])
  })
})

describe('compaction', () => {
  const endpoints = () => ({ anthropic: { contextTokens: 30_000 } })

  test("keeps the task's files and unread ones, names the rest, and holds after a resume", async () => {
    const replies = [read('bad.png'), { ...read('b.png'), usage: { input: 29_000, output: 5 } }]
    const child = await childWithFiles((request) => (isSummary(request) ? 'notes' : (replies.shift() ?? 'ok')), {
      model: ANTHROPIC,
      endpoints,
    })
    await child.ask('Look.', ['a.png'])
    await child.ask('Again.')
    expect(child.requests.slice(2).map(shownIn)).toEqual([[], ['a.png', 'b.png'], ['a.png', 'b.png']])
    expect(child.requests[3].task).toMatch(/can no longer see.*\n\["[^"]*bad\.png"\]/)
  })

  test('tells the child not to read again a PDF that can never fit', async () => {
    const replies = [{ ...read('long.pdf'), usage: { input: 29_000, output: 5 } }]
    const child = await childWithFiles(
      (request) => (isSummary(request) ? 'notes' : (replies.shift() ?? request.input)),
      { model: ANTHROPIC, endpoints },
    )
    child.world.write('long.pdf', pdf(11))
    const { output } = await child.ask('Read it.')
    expect(output).toMatch(/too large for you to see.*\n\["[^"]*long\.pdf"\]/)
    expect(output).not.toContain('Read one again')
  })
})

test("a request holds at most 20 files, and a tool's make way before a message's", async () => {
  const shots = Array.from({ length: 20 }, (_, index) => `shot${index}.png`)
  const replies = [read(...shots.slice(1)), read(shots[0])]
  const child = await childWithFiles(() => replies.shift() ?? 'ok', { model: ANTHROPIC })
  for (const name of shots) child.world.write(name, png(name))
  await child.ask('Look.', ['a.png'])
  const bodies = child.requests.map(({ body }) => JSON.stringify(body))
  expect(bodies.map((body) => body.match(/"type":"image"/g)?.length)).toEqual([1, 20, 10])
  expect(bodies[2]).toContain(base64('a.png'))
  expect(bodies[2]).toContain(png(shots[0]).toString('base64'))
})

describe("a PDF's pages", () => {
  const packed = (objects: Buffer) =>
    Buffer.concat([Buffer.from('<< /Type /ObjStm >>\nstream\n'), deflateSync(objects), Buffer.from('\nendstream')])
  const tokensOf = (...parts: Buffer[]) =>
    tokensOfFile({ path: 'x', mediaType: 'application/pdf', data: Buffer.concat(parts).toString('base64') })

  test('are counted in its compressed streams too', () => {
    expect(tokensOf(pdf(1), packed(pdf(4)))).toBe(5 * tokensOf(pdf(1)))
  })

  test('are not looked for in gigabytes of them', () => {
    const padding = Array(1000).fill(packed(Buffer.alloc(4_000_000)))
    expect(tokensOf(pdf(1), ...padding, packed(pdf(4)))).toBe(tokensOf(pdf(1)))
  })
})
