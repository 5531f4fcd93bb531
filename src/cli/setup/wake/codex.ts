import { WAKE_VARIABLE } from '../../wake/codex.ts'
import { hostNamed } from '../hosts.ts'
import { entryPath } from '../server-entry.ts'
import type { Hook, HookTarget } from './hook.ts'

export function codexHook({ hostDraft: draft }: HookTarget): Hook {
  const host = hostNamed('codex')
  const path = [...entryPath(host), host.env, WAKE_VARIABLE]
  return {
    does: 'has the server wake an idle thread when one of its children has news, with "codex queue". That shows as a message from you',
    isInstalled: draft.at(path) === 'codex',
    files: [],
    install() {
      draft.addToPreview(path, 'codex')
      draft.set(path, 'codex')
    },
    remove: () => draft.prune(path),
  }
}
