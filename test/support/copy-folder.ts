import { cpSync } from 'node:fs'

/** Without a filter, Node 22 on Windows crashes on a folder with a non-ASCII path (nodejs/node#54476). */
export const copyFolder = (from: string, to: string) => cpSync(from, to, { recursive: true, filter: () => true })
