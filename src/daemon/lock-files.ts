// The names of the lock's files in `run/`. Each owner takes the next generation.
import { existsSync, readdirSync } from 'node:fs'
import { dirname } from 'node:path'
import { usesFifos } from './no-sockets.ts'

export function isPiped(directory: string): boolean {
  return usesFifos(dirname(directory))
}

export function lockName(directory: string, generation: number): string {
  if (process.platform === 'win32') return `${generation}.pipe`
  return `${generation}.${isPiped(directory) ? 'fifo' : 'sock'}`
}

export function generationsIn(directory: string): number[] {
  const names = existsSync(directory) ? readdirSync(directory) : []
  return names.flatMap((name) => {
    const generation = Number.parseInt(name, 10)
    return generation > 0 && name === lockName(directory, generation) ? [generation] : []
  })
}

export function highestIn(directory: string): number {
  return Math.max(0, ...generationsIn(directory))
}
