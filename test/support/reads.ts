import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { onTestFinished, vi } from 'vitest'

/** Counts the bytes that are read from files, from here on. */
export function countReads() {
  const spies = [vi.spyOn(fs, 'readSync'), vi.spyOn(fs, 'readFileSync')]
  syncBuiltinESMExports()
  onTestFinished(() => {
    for (const spy of spies) spy.mockRestore()
    syncBuiltinESMExports()
  })
  const sizes = () => spies.flatMap((spy) => spy.mock.results.map(({ value }) => value?.length ?? value ?? 0))
  return {
    total: () => sizes().reduce((sum, bytes) => sum + bytes, 0),
    largest: () => Math.max(...sizes()),
    reset: () => spies.forEach((spy) => void spy.mockClear()),
  }
}
