// The flags that `run` and `send` share.

import { type Command, InvalidArgumentError, Option } from 'commander'
import { absolutePath } from '../config/data-dir.ts'
import { effort } from '../runtime/contract/settings.ts'
import { homeOf } from '../runtime/util/paths.ts'

export function effortOption(): Option {
  return new Option('--effort <effort>', 'how hard its model reasons').choices(effort.options)
}

export function addStdinOptions(command: Command): Command {
  return command
    .option('--stdin', "read stdin also if it is the calling script's, or slow to begin")
    .option('--no-stdin', 'leave stdin alone')
}

export function filesOption(): Option {
  return new Option('-f, --files <path>', 'attach an image, a PDF or a text file (repeat it for more)').argParser(
    (typed: string, earlier: string[] | undefined) => {
      if (typed.trim() === '') throw new InvalidArgumentError('The path is blank. Name a file, or leave the flag out.')
      const path = typed.startsWith('file://') ? typed : absolutePath(typed, process.cwd(), homeOf(process.env))
      return [...(earlier ?? []), path]
    },
  )
}
