import { generateKeyPairSync } from 'node:crypto'
import forge from 'node-forge'

const DAY = 86_400_000

function certify(name: string, extensions: object[], issuer?: { name: string; key: string }) {
  const { publicKey, privateKey: key } = generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  })
  const certificate = forge.pki.createCertificate()
  certificate.publicKey = forge.pki.publicKeyFromPem(publicKey)
  certificate.serialNumber = '01'
  certificate.validity = { notBefore: new Date(Date.now() - DAY), notAfter: new Date(Date.now() + DAY) }
  certificate.setSubject([{ name: 'commonName', value: name }])
  certificate.setIssuer([{ name: 'commonName', value: issuer?.name ?? name }])
  certificate.setExtensions(extensions)
  certificate.sign(forge.pki.privateKeyFromPem(issuer?.key ?? key), forge.md.sha256.create())
  return { name, key, cert: forge.pki.certificateToPem(certificate) }
}

/** A new private authority, and a server's certificate from it for `host` and 127.0.0.1. All are PEM. */
export function privateAuthority(host: string) {
  const authority = certify('authority', [{ name: 'basicConstraints', cA: true }])
  const altNames = [
    { type: 2, value: host },
    { type: 7, ip: '127.0.0.1' },
  ]
  const { key, cert } = certify('server', [{ name: 'subjectAltName', altNames }], authority)
  return { ca: authority.cert, key, cert }
}
