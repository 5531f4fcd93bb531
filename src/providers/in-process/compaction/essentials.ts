import type { Entry, Input } from '../../../runtime/contract/events.ts'

const MOST_AMENDMENTS = 8

export interface KeptText {
  kind: 'message' | 'notices'
  text: string
}

function messageIn({ text, prefaceChars = 0 }: Input): string {
  return text.slice(prefaceChars)
}

/** The inputs that compaction keeps word for word. Their number does not grow with the conversation. */
export class Essentials {
  private first?: Input
  /** In a fork, the first input that did not come with its seed. */
  private ownTask?: Input
  /** A turn that only notices started is still working on this message. */
  private latestMessage?: Input
  /** The input that began the open turn. */
  private current?: Input
  /** Since that message and in order: the steers and answers that amend it, and `current`. */
  private later: Input[] = []

  add(input: Input): void {
    this.first ??= input
    if (!input.inherited) this.ownTask ??= input
    if (!input.isMidTurn) this.current = input
    if (input.amends || input.prefaceChars === input.text.length) {
      const amendments = [...this.later, input].filter(({ amends }) => amends).slice(-MOST_AMENDMENTS)
      this.later = [...this.later, input].filter((each) => each === this.current || amendments.includes(each))
    } else {
      this.latestMessage = input
      this.later = []
    }
  }

  /** In order, and once each. Notices are separate texts, so that a long one is cut instead of its message. */
  get texts(): KeptText[] {
    return this.inputs.flatMap((input) => {
      const notices = input === this.current ? input.text.slice(0, input.prefaceChars ?? 0).trimEnd() : ''
      const parts: KeptText[] = [
        { kind: 'notices', text: notices },
        { kind: 'message', text: messageIn(input) },
      ]
      return parts.filter(({ text }) => text !== '')
    })
  }

  /** Of an earlier input only the message is kept, and not the notices before it. */
  keepsAllOf(entry: Entry): boolean {
    return this.inputs.some((input) => input === entry && (input === this.current || !input.prefaceChars))
  }

  get inputs(): Input[] {
    return [...new Set([this.first, this.ownTask, this.latestMessage, ...this.later])].filter(
      (input) => input !== undefined,
    )
  }
}
