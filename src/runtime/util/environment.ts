export type Environment = Readonly<Record<string, string | undefined>>

/** Terraform and Gradle read the rest of such a name as it is spelled, on Windows too. */
const SPELLED = /^(TF_VAR_|ORG_GRADLE_PROJECT_)/

/** Many Windows programs fail without these: they cannot open a socket, or find the home or a temporary folder. */
export const WINDOWS_VARIABLE =
  /^(SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|TE?MP|USER(PROFILE|NAME|DOMAIN)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA|PROGRAM(DATA|FILES(\(X86\))?|W6432))$/i

/** Windows ignores the case of a variable's name, and a copy of its environment does not. So there we use capitals. */
export function foldedName(name: string): string {
  return process.platform === 'win32' && !SPELLED.test(name) ? name.toUpperCase() : name
}

/** Of two spellings of one name, the later wins. A connection's environment and the settings' come this way. */
export function withFoldedNames<Value>(env: Readonly<Record<string, Value>>): Record<string, Value> {
  return Object.fromEntries(Object.entries(env).map(([name, value]) => [foldedName(name), value]))
}

/** Hosts fill an optional field that was left blank with an empty string. */
export function variable(env: Environment, name: string): string | undefined {
  const folded = foldedName(name)
  const spelled = process.platform === 'win32' ? Object.keys(env).findLast((each) => foldedName(each) === folded) : name
  return env[spelled ?? name]?.trim() || undefined
}
