export { isRecord } from '../runtime/util/is-record.ts'
