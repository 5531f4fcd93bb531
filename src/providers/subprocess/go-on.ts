import type { Turn } from '../../runtime/contract/provider.ts'

const GO_ON = "Your last turn was cut off. Go on with your work, as your parent's last message above says."

/** A turn's input where the program already has its message, from a turn that ended before we learnt that. */
export function withoutMessage({ input = '', prefaceChars = 0 }: Turn): string {
  return input.slice(0, prefaceChars) + GO_ON
}
