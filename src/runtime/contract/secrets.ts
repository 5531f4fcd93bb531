// Tells secrets from ordinary values. Withholding a variable costs little, so that goes by a broad test of its name.
// Redacting a value garbles every message that contains it, so that also looks at the value.
import { existsSync } from 'node:fs'
import { isAbsolute } from 'node:path'
import { unescape } from 'node:querystring'
import { foldedName } from '../util/environment.ts'
import { headerVariables, VARIABLE_REFERENCE } from './endpoint-settings.ts'
import type { Settings } from './settings.ts'

const SECRET_NAME = new RegExp(
  [
    'KEY|TOKEN|SECRET|PASSW|PASSPHRASE|PASSCODE|CREDENTIAL|COOKIE|AUTHORIZATION|MNEMONIC|WEBHOOK|CONN(ECTION)?_?STR',
    '(^|[_-])(AUTH|PAT|(SSH|DB)?PASS|PW|DSN|JWT|BEARER|CREDS)([_-]|$)',
    // MYSQL_PWD, but not the shell's own PWD and OLDPWD.
    '_PWD(_|$)|^DBPWD$',
    // Unlocked password managers, headers for telemetry or a gateway, and Bundler's login for a host.
    '^(BW|OP)_SESSION|^(OTEL|ANTHROPIC)_\\w+_HEADERS$|^BUNDLE_\\w+__(COM|ORG|NET|IO|DEV)$',
  ].join('|'),
  'i',
)

/** A name with one of these as a whole word says that its value is the secret. TOKENIZERS and MAX_TOKENS do not. */
const SECRET_WORD =
  /(^|_)((API|ACCESS|SECRET|PRIVATE)?KEYS?|(SSH|DB|KEY|(KEY)?STORE)?PASS|(DB)?PWD?|PAT|AUTH|CREDS|(API|ACCESS|AUTH)_TOKENS|[A-Z]*(TOKEN|SECRETS?|PASSWORDS?|PASSWD|PASSPHRASE|PASSCODE|MNEMONIC|AUTHORIZATION))\d*(_|$)/i
/** So does OPENAIKEY. In mixed case, as in `leaderKey`, such a name is usually an editor's setting. */
const JOINED_KEY = /(?<!HOT)KEYS?$/
/** So does SESSION_COOKIE, but not COOKIE_DOMAIN. */
const SECRET_LAST_WORD = /(^|_)(CREDENTIAL|COOKIE)S?_?\d*$/i
/** Unless it goes on to describe the secret, as AUTH_MODE does, or names another kind of key, as SORT_KEY does. */
const DESCRIBES_SECRET =
  /_(FILE|PATH|DIR|SOCK|UR[IL]|ENDPOINT|HOST|PORT|MODE|TYPE|METHOD|PROVIDER|BACKEND|STORE|SCHEME|ALGORITHM|FORMAT|NAME|HEADER|PREFIX|LIMIT|BUDGET|COUNT|SIZE|LENGTH|TTL|TIMEOUT|MS|SECONDS|ENABLED|MAX|WINDOW|USER|USERNAME|STRATEGY|MODEL|REGION|ENCODING)$|(^|_)(SORT|CACHE|PARTITION|PROJECT|CONFIG)_KEY(_|$)|^(USE|ENABLE|DISABLE|SKIP|MAX)_/i

/** Switches, and what people give as the key of a local model that checks none. */
const FLAG_OR_PLACEHOLDER =
  /^(true|false|(en|dis)abled?|always|never|default|required|optional|undefined|empty|unused|not[ _-]needed|ollama|lm-?studio)$/i
const WORD_OR_NUMBER = /^([A-Z]?[a-z]{0,15}\d{0,2}|[A-Z]{1,15}\d{0,3}|\d{1,10}[a-z]{0,2})$/
const AUTH_SCHEME = /^(Bearer|Basic|Token) +/i
/** Shorter values occur by chance in any text. */
const SHORTEST_SECRET = 5

/** The `user:password` of a URL. */
export const URL_LOGIN = /(?<=:\/\/)[^\s/@:]{0,200}:[^\s/@]{1,200}(?=@)/
/** A private key, a password in a connection string, or a token as the user of a URL. */
const SECRET_IN_VALUE = /PRIVATE KEY-----|(^|[;&?\s])(password|pwd)=[^\s;&]|https?:\/\/[\w-]{20,200}@/i

/** A name with the value after it, in JSON, TOML, a dotenv file, a query string or a list of arguments. */
const NAME_AND_VALUE =
  /(?<![\w-])(--[\w-]{1,100}(?=["'],)|[\w-]{1,100}(?=["']?\s{0,20}[:=]))(?=["']?\s{0,20}[:=,]\s{0,20}["']?([^\s"'[{][^"'\r\n]{0,500}))/g
/** An option with its value, in a command line. */
const OPTION_AND_VALUE = /(?<![\w-])(--[\w-]{1,100})[ =]([^\s"'\\-][^\s"'\\)]{0,500})/g
/** How hosts refer to a variable or a prompt: `$NAME`, `${env:NAME}`, `${input:id}`, `{env:NAME}`. */
const REFERENCE = /^(\w+ )?(\$\{|\$[A-Z_]+$|\{(env|file):)/
/** A generated token, which needs no name to announce it. */
const RANDOM_TOKEN = /(?<![A-Za-z\d])(?=[A-Za-z]{0,31}\d)[A-Za-z\d]{32}/
/** Looks like one, and is common among the commands that a user has allowed. */
const COMMIT_ID = /\b[\da-f]{40}\b(?<=\bgit [^"\r\n]{0,200}[ .].{40})/g

/** A header may well name the user or the machine, and commands need these. */
const EVERYDAY_VARIABLE = /^(USER|USERNAME|LOGNAME|HOME|HOSTNAME|PWD|LANG)$/

/** The variables that the user's endpoints take their keys and headers from, whatever they are called. */
export function endpointKeyNames({ endpoints }: Settings): string[] {
  return Object.values(endpoints).flatMap((endpoint) =>
    headerVariables(endpoint)
      .map(foldedName)
      .filter((name) => !EVERYDAY_VARIABLE.test(name))
      .concat(endpoint.apiKeyEnv ?? []),
  )
}

/** Reads headers that are written one `Name: value` on a line. A line with no colon gets an empty name. */
export function headerLines(text: string): [string, string][] {
  return (text.match(/\S.*/g) ?? []).map((line) => {
    const colon = line.indexOf(':')
    return [line.slice(0, Math.max(colon, 0)).trim(), line.slice(colon + 1).trim()]
  })
}

/** The secrets that are spelt out in an endpoint's headers. Those can have any name, so all but plain words count. */
export function secretsInEndpointHeaders(headers: Record<string, string>): string[] {
  return Object.entries(headers).flatMap(([name, written]) => {
    const value = written.replace(VARIABLE_REFERENCE, '$2').trim().replace(AUTH_SCHEME, '')
    if (value.length < SHORTEST_SECRET || AUTH_SCHEME.test(`${value} `)) return []
    return isSecretValue(name, value, []) || !isPlainValue(value) ? [value] : []
  })
}

/** The secrets inside a variable that holds headers or a proxy's URL. A proxy may echo the login as it was sent. */
function secretsWithin(name: string, value: string): string[] {
  if (name.endsWith('_CUSTOM_HEADERS')) return secretsInEndpointHeaders(Object.fromEntries(headerLines(value)))
  const [, user, password] = (/_proxy$/i.test(name) && /^(?:\w+:\/\/)?([^:@/]*):(?!\/\/)(.+)@/.exec(value.trim())) || []
  if (user === undefined || password === undefined) return []
  return [password, unescape(password), Buffer.from(unescape(`${user}:${password}`)).toString('base64')]
}

/** Whether a variable of this name is withheld from a child. */
export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name)
}

/** Whether a value carries a secret inside it, whatever its variable is called. */
export function embedsSecret(value: string): boolean {
  return URL_LOGIN.test(value) || SECRET_IN_VALUE.test(value)
}

/** Whether a value is a path, or is made of words and numbers, as a generated key is not. */
export function isPlainValue(value: string): boolean {
  return isPath(value) || value.split(/[\s_.,:/\\<>+-]+/).every((part) => WORD_OR_NUMBER.test(part))
}

/** Whether the value of a variable or a header is a secret. `keyNames` are known to hold keys. */
function isSecretValue(name: string, value: string, keyNames: readonly string[]): boolean {
  const isKnownKey = keyNames.includes(name)
  if (!isKnownKey && !isSecretName(name.replace(/TOKENI[SZ]ER/i, ''))) return false
  if (value.length < SHORTEST_SECRET || FLAG_OR_PLACEHOLDER.test(value)) return false
  const words = name.replaceAll('-', '_')
  const namesSecret =
    [SECRET_WORD, JOINED_KEY, SECRET_LAST_WORD].some((each) => each.test(words)) && !DESCRIBES_SECRET.test(words)
  if (!isKnownKey && !namesSecret) return AUTH_SCHEME.test(value) || !isPlainValue(value)
  // People choose words and numbers as passwords, so any value counts here. Only a key may be given as a file.
  return /PASS|PW/i.test(name) || !isPath(value)
}

/** The secrets among variables, each without its scheme: a server may echo the token of "Bearer token" alone. */
export function secretsInVariables(variables: Record<string, string>, keyNames: readonly string[]): string[] {
  return Object.entries(variables)
    .filter(([name, value]) => isSecretValue(name, value.trim(), keyNames))
    .map(([, value]) => value.trim().replace(AUTH_SCHEME, ''))
    .concat(Object.entries(variables).flatMap(([name, value]) => secretsWithin(name, value)))
    .filter((secret) => secret.length >= SHORTEST_SECRET)
}

/** The same among headers, whose scheme may be any word. */
export function secretsInHeaders(headers: Record<string, string>): string[] {
  return secretsInVariables(headers, [])
    .map((secret) => secret.replace(/^.* /, ''))
    .filter((secret) => secret.length >= SHORTEST_SECRET)
}

/** The same among the options of a command line. */
export function secretsInCommand(command: string): string[] {
  return [...command.matchAll(OPTION_AND_VALUE)].flatMap(([, name = '', value = '']) =>
    !REFERENCE.test(value) && isSecretValue(name, value, []) ? [value] : [],
  )
}

/** Whether the text of a configuration file appears to spell out a secret, and not just refer to one. */
export function mayHoldSecret(text: string, keyNames: readonly string[]): boolean {
  if (embedsSecret(text) || RANDOM_TOKEN.test(text.replace(COMMIT_ID, ''))) return true
  if (secretsInCommand(text).length > 0) return true
  return [...text.matchAll(NAME_AND_VALUE)].some(([, name = '', rest = '']) => {
    const value = rest.replace(/[\s,}\]]+$/, '')
    return !REFERENCE.test(value) && isSecretValue(name, value, keyNames)
  })
}

/** A key in base64 can start with a slash too, but it has no dot and names no file. */
function isPath(value: string): boolean {
  if (/^(~|\.\.?)[\\/]|^[\w./\\-]+\.(json|pem|p12)$/.test(value)) return true
  return isAbsolute(value) && (/[\\/].*[\\/].*\./.test(value) || existsSync(value))
}
