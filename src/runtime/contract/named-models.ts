import type { Settings } from './settings.ts'

/** The models that the settings name, the default first. An enabled endpoint serves others too. */
export function namedModels({ model, fallbackModels, endpoints }: Settings): string[] {
  const priced = Object.entries(endpoints).flatMap(([endpoint, { prices }]) =>
    Object.keys(prices?.models ?? {}).map((id) => (id.startsWith(`${endpoint}/`) ? id : `${endpoint}/${id}`)),
  )
  return [...new Set([...(model === undefined ? [] : [model]), ...fallbackModels, ...priced])]
}
