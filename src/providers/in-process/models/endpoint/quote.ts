import { secretsInEndpointHeaders, secretsInVariables } from '../../../../runtime/contract/secrets.ts'
import { ellipsize, oneLine } from '../../../../runtime/util/text.ts'
import type { Endpoint } from './endpoints.ts'

/** What an endpoint said, on one short line. Secrets go first, since shortening could leave half of one. */
export function quoteFrom({ apiKey, headers }: Endpoint, text: string, chars = 300): string {
  const secrets = [...secretsInVariables({ API_KEY: apiKey }, []), ...secretsInEndpointHeaders(headers)].toSorted(
    (a, b) => b.length - a.length,
  )
  const parts = secrets.reduce((pieces, secret) => pieces.flatMap((piece) => piece.split(secret)), [text])
  return ellipsize(oneLine(parts.join('[secret]')), chars)
}
