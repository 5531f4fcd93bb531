// A model whose weights are set here and not trained, with Qwen3's vocabulary and chat template. So a real server's
// tokenizer, template, call parser and context are at work, while marks in the prompt decide what the model says.
//
// Each token of its script leads to the next. After its thought there is a fork. Its one attention head has no queries
// or keys, so it averages the whole context, and that average of the marks picks the branch.

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { gguf, type Tensor } from './gguf.ts'

/** It calls `read_file` on `a.txt` while its context holds more of `READ` than of `SEEN`. */
export const READ = '[[read]]'
export const SEEN = '[[seen]]'
/** Then it answers `KEPT` if this is still in its context, and `LOST` if not. */
export const TASK = '[[task]]'
export const KEPT = 'I still have my task.'
export const LOST = 'I have no task.'
export const TRAINED_CONTEXT = 40_960

const END = '<|im_end|>'
const FORK = '\n\n'
const THOUGHT = ['<think>', '\nWhat is asked?\n', '</think>', FORK]
const CALL = ['<tool_call>', '\n{"name": "read_file", "arguments": {"path": "a.txt"}}\n', '</tool_call>', END]

const WIDTH = 32
/** The first dimensions say which token of the script this is, and 0 stands for any other. The last hold the marks. */
const [CALLS_OWED, HAS_TASK, MEAN_CALLS_OWED, MEAN_HAS_TASK] = [28, 29, 30, 31]
/** So faint that a mark leaves its token's norm alone. */
const FAINT = 1e-3
/** Logits. One mark in a full context outweighs `DEFAULT`, and no marks outweigh `NEXT`. */
const [NEXT, MARKS, DEFAULT] = [2e7, 5e7, 40]
const TOKEN_TYPE = { normal: 1, control: 3, added: 4 }

interface Tokenizer {
  model: { vocab: Record<string, number>; merges: [string, string][] }
  added_tokens: { content: string; special: boolean }[]
}

function matrix(rows: number, cells: [row: number, column: number, value: number][] = []): Tensor {
  const values = new Float32Array(rows * WIDTH)
  for (const [row, column, value] of cells) values[row * WIDTH + column] = value
  return { shape: [WIDTH, rows], values }
}

const read = (folder: string, name: string) => JSON.parse(readFileSync(join(folder, name), 'utf8'))

export const chatTemplate = (folder: string): string => read(folder, 'tokenizer_config.json').chat_template

/** `folder` holds the tokenizer's two JSON files. */
export function scriptedWeights(folder: string): Buffer {
  const { model, added_tokens } = read(folder, 'tokenizer.json') as Tokenizer
  const tokens = Object.keys(model.vocab).sort((a, b) => model.vocab[a] - model.vocab[b])
  const types = tokens.map(() => TOKEN_TYPE.normal)
  const add = (token: string, type: number): number => {
    types.push(type)
    return tokens.push(token) - 1
  }
  for (const { content, special } of added_tokens) add(content, special ? TOKEN_TYPE.control : TOKEN_TYPE.added)
  const idOf = (token: string): number => {
    // The vocabulary writes a line break as this letter.
    const id = tokens.lastIndexOf(token === FORK ? 'ĊĊ' : token)
    return id === -1 ? add(token, TOKEN_TYPE.added) : id
  }

  const chains = [[...THOUGHT, ...CALL], ...[KEPT, LOST].map((answer) => [FORK, answer, END])]
  const script = [...new Set(chains.flat())]
  const stateOf = (token: string): number => script.indexOf(token) + 1
  for (const token of [...script, READ, SEEN, TASK]) idOf(token)

  const embeddings = matrix(tokens.length, [
    ...tokens.map((_, id): [number, number, number] => [id, 0, 1]),
    [idOf(READ), CALLS_OWED, FAINT],
    // A little more, so that equal numbers of the two are no tie.
    [idOf(SEEN), CALLS_OWED, -1.05 * FAINT],
    [idOf(TASK), HAS_TASK, 0.1 * FAINT],
  ])
  for (const token of script) embeddings.values.fill(0, idOf(token) * WIDTH, idOf(token) * WIDTH + 1)
  for (const token of script) embeddings.values[idOf(token) * WIDTH + stateOf(token)] = 1

  // Each norm scales a vector of length 1 by the root of its width. These weights undo that.
  const norm = { shape: [WIDTH], values: new Float32Array(WIDTH).fill(WIDTH ** -0.5) }
  const tensors: Record<string, Tensor> = {
    token_embd: embeddings,
    'blk.0.attn_norm': norm,
    'blk.0.attn_q': matrix(WIDTH),
    'blk.0.attn_k': matrix(WIDTH),
    'blk.0.attn_v': matrix(WIDTH, [
      [0, CALLS_OWED, 1 / FAINT],
      [1, HAS_TASK, 1 / FAINT],
    ]),
    'blk.0.attn_output': matrix(WIDTH, [
      [MEAN_CALLS_OWED, 0, 1],
      [MEAN_HAS_TASK, 1, 1],
    ]),
    'blk.0.ffn_norm': norm,
    'blk.0.ffn_gate': matrix(WIDTH),
    'blk.0.ffn_up': matrix(WIDTH),
    'blk.0.ffn_down': matrix(WIDTH),
    output_norm: norm,
    output: matrix(tokens.length, [
      [idOf(THOUGHT[0]), 0, NEXT],
      ...chains.flatMap((chain) =>
        chain.slice(1).map((token, index): [number, number, number] => [idOf(token), stateOf(chain[index]), NEXT]),
      ),
      [idOf(LOST), stateOf(FORK), NEXT + DEFAULT],
      [idOf(KEPT), MEAN_HAS_TASK, MARKS],
      [idOf(CALL[0]), MEAN_CALLS_OWED, MARKS],
    ]),
  }

  return gguf(
    {
      'general.architecture': 'llama',
      'general.name': 'scripted',
      'general.file_type': { uint: 0 },
      'llama.context_length': { uint: TRAINED_CONTEXT },
      'llama.block_count': { uint: 1 },
      'llama.embedding_length': { uint: WIDTH },
      'llama.feed_forward_length': { uint: WIDTH },
      'llama.rope.dimension_count': { uint: WIDTH },
      'llama.attention.head_count': { uint: 1 },
      'llama.attention.head_count_kv': { uint: 1 },
      'llama.attention.layer_norm_rms_epsilon': { float: 1e-9 },
      'llama.vocab_size': { uint: tokens.length },
      'tokenizer.ggml.model': 'gpt2',
      'tokenizer.ggml.pre': 'qwen2',
      'tokenizer.ggml.tokens': tokens,
      'tokenizer.ggml.token_type': Int32Array.from(types),
      'tokenizer.ggml.merges': model.merges.map((pair) => pair.join(' ')),
      'tokenizer.ggml.bos_token_id': { uint: idOf('<|endoftext|>') },
      'tokenizer.ggml.eos_token_id': { uint: idOf(END) },
      'tokenizer.ggml.add_bos_token': false,
      'tokenizer.chat_template': chatTemplate(folder),
    },
    Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [`${name}.weight`, tensor])),
  )
}
