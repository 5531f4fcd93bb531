import { test } from 'vitest'
import { checkJob } from '../scenario/check-job.ts'
import { type Hands, LOOP_HANDS } from '../scenario/model.ts'
import { claudeCode } from './claude-code.ts'
import { codex, inScript } from './codex.ts'

const marked = (sign: string, lines: string) => lines.replace(/^/gm, sign)

const codexHands: Hands = {
  shell: codex.shell,
  edit: ({ path, from, to }) => [
    inScript(
      'apply_patch',
      `*** Begin Patch\n*** Update File: ${path}\n@@\n${marked('-', from)}\n${marked('+', to)}\n*** End Patch`,
    ),
  ],
}

const claudeHands: Hands = {
  shell: claudeCode.shell,
  edit: ({ path, from, to }) => [
    { name: 'Read', input: { file_path: path } },
    { name: 'Edit', input: { file_path: path, old_string: from, new_string: to } },
  ],
}

const TITLE = 'three fixes are made at once, checked, reviewed and landed, and nothing is left behind'
/** A job of your own runs its whole test suite a dozen times. */
const timeout = 900_000

test(`on Codex, ${TITLE}`, { timeout }, () =>
  checkJob(codex, codexHands, { programKeeps: /^codex-bwrap-synthetic-mount-targets-\d+$/ }),
)
test(`on Claude Code, ${TITLE}`, { timeout }, () =>
  checkJob(claudeCode, claudeHands, { programKeeps: /^(cc-socks|claude-(host-)?\d+)$/ }),
)
// `npm test` has done the small job on our loop.
test.runIf(process.env.SUBAGENT_TEST_JOB)(`on our loop, ${TITLE}`, { timeout }, () =>
  checkJob({ provider: 'spawn' }, LOOP_HANDS),
)
