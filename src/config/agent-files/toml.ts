import { parse as parseToml, TomlError } from 'smol-toml'
import { AgentFileError, type Fields, fieldsOf } from '../../runtime/util/front-matter.ts'

export function readToml(text: string): Fields {
  try {
    return fieldsOf(Object.entries(parseToml(text.replace(/\r\n?/g, '\n'))))
  } catch (error) {
    throw error instanceof TomlError
      ? new AgentFileError(`It is not valid TOML at line ${error.line}. Correct that line.`)
      : error
  }
}
