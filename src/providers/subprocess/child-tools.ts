import type { ChildToolServer, Launch, Outcome, Tool, Turn } from '../../runtime/contract/provider.ts'
import { parseJson } from '../../runtime/util/lines.ts'
import { notingFaults } from '../broken-tool.ts'
import { finishingRule, structuredOutput } from '../in-process/structured-output.ts'

/**
 * The tools that we serve to one external program: the child's own, plus `structured_output` in a turn that has an
 * output schema.
 */
export class ChildTools {
  /** Whether this turn has submitted a value that fits the output schema. */
  hasOutput = false
  private output?: Turn['output']
  private turn?: Turn
  private served?: ReturnType<ChildToolServer>

  constructor(
    private readonly launch: Launch,
    private readonly toolServer: ChildToolServer,
    private lent: Tool[] = [],
  ) {}

  beginTurn(turn: Turn): void {
    const { output, resumed } = (this.turn = turn)
    this.hasOutput = resumed?.hasOutput ?? false
    this.output = output && {
      ...output,
      submit: (value) => {
        const problem = output.submit(value)
        this.hasOutput ||= problem === undefined
        return problem
      },
    }
  }

  /** A value that was given before a steer does not answer it. */
  onSteered(): void {
    this.hasOutput = false
  }

  list(): Tool[] {
    const tools = [...this.launch.tools(), ...this.lent, ...(this.output ? [structuredOutput(this.output)] : [])]
    return tools.map((tool) => notingFaults(tool, (fact) => this.turn?.record(fact)))
  }

  /** Takes away the tools that are not the child's own. Returns whether there were any. */
  withdrawLent(): boolean {
    const hadSome = this.lent.length > 0
    this.lent = []
    return hadSome
  }

  serve(): Promise<{ url: string; token: string }> {
    return (this.served ??= this.toolServer(() => this.list()))
  }

  /** Tells the model how to deliver its structured output, if the turn needs any. */
  outputInstructions(hasTools: boolean): string | undefined {
    if (hasTools || !this.output || this.output.isOptional) return finishingRule(this.output)
    return `Your last message must be nothing but one JSON value that fits this schema: ${JSON.stringify(this.output.schema)}`
  }

  /**
   * The turn's final outcome. If the model wrote its structured output as JSON text instead of calling the tool, that
   * is submitted for it.
   */
  endTurn(outcome: Outcome, answer: string): Outcome {
    if (!this.output || this.hasOutput || outcome.stopReason !== 'completed') return outcome
    const value = parseJson(answer.trim().replace(/^```(?:json)?|```$/g, ''))
    const problem = value === undefined ? undefined : this.output.submit(value)
    if (problem === undefined || this.output.isOptional) return outcome
    return { stopReason: 'error', diagnostic: `Its answer does not fit output_schema: ${problem}. Start it again.` }
  }

  async close(): Promise<void> {
    await this.served?.then((served) => served.close())
  }
}
