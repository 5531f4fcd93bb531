// Writes the GGUF files that llama.cpp and Ollama load models from.

export type Value = boolean | string | { uint: number } | { float: number } | string[] | Int32Array

export interface Tensor {
  /** The length of a row comes first. */
  shape: number[]
  values: Float32Array
}

const TYPE = { uint: 4, int: 5, float: 6, boolean: 7, string: 8, array: 9 }
const ALIGNMENT = 32
const FLOAT_TENSOR = 0

const bytesOf = ({ buffer }: { buffer: ArrayBufferLike }): Buffer => Buffer.from(buffer)
const u32 = (value: number): Buffer => bytesOf(Uint32Array.of(value))
const u64 = (value: number): Buffer => bytesOf(BigUint64Array.of(BigInt(value)))
const text = (value: string): Buffer => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)])
const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT)

function encode(value: Value): Buffer[] {
  if (typeof value === 'boolean') return [u32(TYPE.boolean), Buffer.of(Number(value))]
  if (typeof value === 'string') return [u32(TYPE.string), text(value)]
  if (value instanceof Int32Array) return [u32(TYPE.array), u32(TYPE.int), u64(value.length), bytesOf(value)]
  if (Array.isArray(value)) return [u32(TYPE.array), u32(TYPE.string), u64(value.length), ...value.map(text)]
  return 'uint' in value ? [u32(TYPE.uint), u32(value.uint)] : [u32(TYPE.float), bytesOf(Float32Array.of(value.float))]
}

export function gguf(metadata: Record<string, Value>, tensors: Record<string, Tensor>): Buffer {
  const fields = Object.entries(metadata).map(([key, value]) => Buffer.concat([text(key), ...encode(value)]))
  const data: Buffer[] = []
  const index = Object.entries(tensors).map(([name, { shape, values }]) => {
    const offset = data.reduce((sum, { length }) => sum + length, 0)
    data.push(padded(bytesOf(values)))
    return Buffer.concat([text(name), u32(shape.length), ...shape.map(u64), u32(FLOAT_TENSOR), u64(offset)])
  })
  const header = [Buffer.from('GGUF'), u32(3), u64(index.length), u64(fields.length), ...fields, ...index]
  return Buffer.concat([padded(Buffer.concat(header)), ...data])
}
