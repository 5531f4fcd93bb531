/** What is needed to give one child's package managers somewhere to write. */
export interface Place {
  env: Readonly<Record<string, string | undefined>>
  home: string
  /** The child's directory and the folders above it, nearest first. */
  folders: string[]
  workspace: string
  /** Without a network, a cache that a tool can use read-only is best left as it is. */
  hasNetwork: boolean
  /** A path in the child's $TMPDIR. */
  own: (name: string) => string
  isWritable: (path: string) => boolean
}
