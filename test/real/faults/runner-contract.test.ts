import { spawn } from '../../contract/spawn.ts'
import { contractSuite } from '../../contract/suite.ts'
import { inRunner } from './runners.ts'

contractSuite(inRunner(spawn))
