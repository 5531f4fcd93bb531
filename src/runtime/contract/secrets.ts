export function isSecretName(variable: string): boolean {
  return /KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|(^|_)(AUTH|PAT|PASS|DSN)(_|$)/i.test(variable)
}
