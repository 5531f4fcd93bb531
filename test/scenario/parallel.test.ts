import { sandboxTest } from '../shell/child.ts'
import { checkJob } from './check-job.ts'
import { LOOP_HANDS } from './model.ts'

sandboxTest('three fixes are made at once, checked, reviewed and landed, and nothing is left behind', () =>
  checkJob({ provider: 'spawn' }, LOOP_HANDS),
)
