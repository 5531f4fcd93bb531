// A form that a host shows to its user, which MCP calls elicitation.
import type { ToolCall } from '../runtime/contract/provider.ts'

export interface Form {
  message: string
  /** A required one, with no default. Without it, the host's own buttons are the answer. */
  choice?: { question: string; detail: string; options: string[] }
}

/** An accepted form, with its choice if it has one. `unanswered` covers a cancel and a failure. */
export type FormAnswer = { chosen?: string } | 'declined' | 'unanswered'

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
  /** Its user has the view of the agents. */
  hasView?: boolean
}
