export { processRights } from '../runtime/contract/process-rights.ts'
