import { IN_HOST } from './place.ts'

const kept = new Map<string, string>()

/** The tab's session storage. In a host, memory: its sandbox has no storage, or one that all its views share. */
export const storage: Pick<Storage, 'getItem' | 'setItem' | 'removeItem'> = IN_HOST
  ? {
      getItem: (key) => kept.get(key) ?? null,
      setItem: (key, value) => void kept.set(key, value),
      removeItem: (key) => void kept.delete(key),
    }
  : sessionStorage
