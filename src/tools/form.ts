// A form that a host shows to its user, which MCP calls elicitation.
import type { ToolCall } from '../runtime/contract/provider.ts'

/** One choice, which has no default. */
export interface Form {
  message: string
  question: string
  detail: string
  choices: string[]
}

/** `unanswered` covers a cancel, a failure, and an answer that names no choice. */
export type FormAnswer = { chosen: string } | 'declined' | 'unanswered'

export interface Forms {
  /** The form takes the place of the call's result, and the call stands still until it is answered, if it ever is. */
  suspendsCall: boolean
  /** False once the call has shown as many as its host takes. */
  canShow(): boolean
  /** A form that suspends its call cannot be withdrawn. */
  show(form: Form, withdrawn: AbortSignal): Promise<FormAnswer>
}

export interface HostCall extends ToolCall {
  forms?: Forms
}
