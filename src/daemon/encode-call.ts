import { Refusal } from '../runtime/contract/errors.ts'
import { MAX_FRAME_CHARS } from './wire.ts'

const SLICE_CHARS = 256 * 1024

/** Escaped, a 4 MB text can take 48 MB of a small heap, so a long one is written out in slices. */
function* piecesOf(id: number, method: string, request: object): Generator<string> {
  const isLong = (value: unknown): value is string => typeof value === 'string' && value.length > SLICE_CHARS
  const fields = Object.entries(request)
  const short = JSON.stringify(Object.fromEntries(fields.filter(([, value]) => !isLong(value))))
  yield `{"type":"call","id":${id},"method":${JSON.stringify(method)},"request":${short.slice(0, -1)}`
  let comma = short === '{}' ? '' : ','
  for (const [name, value] of fields) {
    if (!isLong(value)) continue
    yield `${comma}${JSON.stringify(name)}:"`
    // A surrogate pair that is cut becomes two escapes, which are read as the pair.
    for (let at = 0; at < value.length; at += SLICE_CHARS)
      yield JSON.stringify(value.slice(at, at + SLICE_CHARS)).slice(1, -1)
    yield '"'
    comma = ','
  }
  yield '}}\n'
}

export function encodeCall(id: number, method: string, request: object): Buffer {
  const buffers: Buffer[] = []
  let chars = 0
  try {
    for (const piece of piecesOf(id, method, request)) {
      chars += piece.length
      if (chars > MAX_FRAME_CHARS) break
      buffers.push(Buffer.from(piece))
    }
    if (chars <= MAX_FRAME_CHARS) return Buffer.concat(buffers)
  } catch (error) {
    if (!(error instanceof RangeError)) throw error
  }
  throw new Refusal(
    'LIMIT_EXCEEDED',
    'The call is too large. A text may have 4 MB, and a schema 64 KB and 32 levels: put the bulk in a file.',
  )
}
