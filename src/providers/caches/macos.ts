// Leads the tools of macOS that ignore $TMPDIR to a folder of the child's own. They would use the user's folders under
// /var/folders, which stay closed: from there a command could change what the user's own git, compiler or scripts run.

import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { shellQuote } from '../../runtime/util/text.ts'

/** Apple's mktemp obeys only a template. So this makes one, unless it is given one or a folder. */
function mktemp(bin: string): string {
  return `#!/bin/sh
own=${shellQuote(`${bin}:`)}
while case $PATH in *"$own"*) ;; *) false ;; esac; do PATH=\${PATH%%"$own"*}\${PATH#*"$own"}; done
flags= prefix=tmp next=
for word do
  if [ -n "$next" ]; then prefix=$word next=; continue; fi
  case $word in
    -d | -q | -u | -[dqu][dqu] | --directory | --quiet | --dry-run) flags="$flags $word" ;;
    -t) next=1 ;;
    -[dqu]t) next=1 flags="$flags \${word%t}" ;;
    *) exec mktemp "$@" ;;
  esac
done
exec mktemp $flags "\${TMPDIR%/}/$prefix.XXXXXXXXXX"
`
}

/** `line` is for the command's own shell. */
export function macTools(caches: string): { variables: Record<string, string>; line: string } {
  const bin = join(caches, 'bin')
  mkdirSync(bin, { recursive: true })
  writeFileSync(join(bin, 'mktemp'), mktemp(bin), { mode: 0o700 })
  return {
    variables: {
      // /usr/bin/git, make, clang and python3 are stubs that ask xcrun for the real program.
      xcrun_db: join(caches, 'xcrun_db'),
      CLANG_MODULE_CACHE_PATH: join(caches, 'clang'),
      SWIFTPM_MODULECACHE_OVERRIDE: join(caches, 'clang'),
      // For the here-documents of zsh.
      TMPPREFIX: join(caches, 'zsh'),
    },
    line: `export PATH=${shellQuote(bin)}:"$PATH"`,
  }
}
