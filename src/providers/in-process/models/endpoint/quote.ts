import { redact } from '../../../../runtime/contract/diagnostic.ts'
import { secretsInEndpointHeaders, secretsInVariables } from '../../../../runtime/contract/secrets.ts'
import { ellipsize, oneLine } from '../../../../runtime/util/text.ts'
import type { Endpoint } from './endpoints.ts'

/** What an endpoint said, on one short line. Secrets go first, since shortening could leave half of one. */
export function quoteFrom({ apiKey, headers }: Endpoint, text: string, chars = 300): string {
  const secrets = [...secretsInVariables({ API_KEY: apiKey }, []), ...secretsInEndpointHeaders(headers)]
  return ellipsize(oneLine(redact(text, secrets)), chars)
}
