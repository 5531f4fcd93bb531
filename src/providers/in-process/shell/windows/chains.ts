// Rewrites `a && b || c` for Windows PowerShell 5.1, which has neither operator. People write them in a check all the same.

/** Text in which an operator means nothing, then the operators, and what begins or ends a statement. */
const TOKEN = new RegExp(
  [
    String.raw`@'\r?\n[^]*?\n'@|@"\r?\n[^]*?\n"@|<#[^]*?#>|(?<![^\s;])#.*|\$\{[^}]*\}`,
    '\'[^\']*\'|"(?:`[^]|[^"`])*"|`\\r?[^]',
    String.raw`(?:&&|\|\||\|)\s*|[;\n(){}]`,
  ].join('|'),
  'g',
)

/**
 * Whether the statement before it succeeded. With `2>&1`, 5.1 also takes it for a failure if a program only wrote to
 * stderr.
 */
export const SUCCEEDED =
  "($? -or ($LASTEXITCODE -eq 0 -and $Error.Count -gt 0 -and $Error[0].FullyQualifiedErrorId -like 'NativeCommandError*'))"

const KEEP = `\n$subagentOk = ${SUCCEEDED}`
/** An ignored error is the only way to make `$?` false again. */
const RESTORE = "; if (-not $subagentOk) { Write-Error '' -ErrorAction Ignore }"

export function withoutChainOperators(script: string): string {
  /** For each open bracket, whether a chain is under way in it. */
  const inChain = [false]
  const endLink = (): string => (inChain.at(-1) ? `${KEEP} }` : KEEP)
  const endChain = (): string => {
    const text = inChain.at(-1) ? endLink() + RESTORE : ''
    inChain[inChain.length - 1] = false
    return text
  }
  const rewritten = script.replace(TOKEN, (token) => {
    if (token.startsWith('&&') || token.startsWith('||')) {
      const text = `${endLink()}; if (${token.startsWith('||') ? '-not ' : ''}$subagentOk) { `
      inChain[inChain.length - 1] = true
      return text
    }
    if (token === '(' || token === '{') inChain.push(false)
    if (![';', '\n', ')', '}'].includes(token)) return token
    const text = endChain() + token
    if ((token === ')' || token === '}') && inChain.length > 1) inChain.pop()
    return text
  })
  return rewritten + endChain()
}
