import { parseJson } from '../../runtime/util/lines.ts'
import type { Launch, Outcome, Tool, Turn, ChildToolServer } from '../../runtime/contract/provider.ts'
import { FINISH_WITH_OUTPUT, structuredOutput } from '../in-process/structured-output.ts'

/** Our tools as one external worker gets them, with `structured_output` in a turn that must give a value. */
export class ChildTools {
  /** Whether this turn has handed in a value that fits. */
  hasValue = false
  private output?: Turn['output']
  private served?: ReturnType<ChildToolServer>

  constructor(
    private readonly launch: Launch,
    private readonly toolServer: ChildToolServer,
  ) {}

  begin({ output }: Turn): void {
    this.hasValue = false
    this.output = output && {
      schema: output.schema,
      submit: (value) => {
        const problem = output.submit(value)
        this.hasValue ||= problem === undefined
        return problem
      },
    }
  }

  list(): Tool[] {
    return [...this.launch.tools(), ...(this.output ? [structuredOutput(this.output)] : [])]
  }

  serve(): Promise<{ url: string; token: string }> {
    return (this.served ??= this.toolServer(() => this.list()))
  }

  /** What the model must be told of the value. */
  demand(hasTools: boolean): string | undefined {
    if (!this.output) return undefined
    if (hasTools) return FINISH_WITH_OUTPUT
    return `Your last message must be nothing but one JSON value that fits this schema: ${JSON.stringify(this.output.schema)}`
  }

  /** Takes an answer in JSON in place of the call. */
  conclude(outcome: Outcome, answer: string): Outcome {
    if (!this.output || this.hasValue || outcome.stopReason !== 'completed') return outcome
    const value = parseJson(answer.trim().replace(/^```(?:json)?|```$/g, ''))
    const problem = value === undefined ? undefined : this.output.submit(value)
    if (problem === undefined) return outcome
    return { stopReason: 'error', diagnostic: `Its answer does not fit output_schema: ${problem}. Start it again.` }
  }

  async close(): Promise<void> {
    await this.served?.then((served) => served.close())
  }
}
