// What decides on whose account an external program works.

import { homeOf } from '../../runtime/util/paths.ts'
import type { Context } from '../../runtime/contract/settings.ts'
import { childEnvironment, HOST_SESSION } from './environment.ts'
import { leastRights, type Product, type Program } from './program.ts'

/** These name no account, and may be others after each login. */
const PASSING = /^(PATH|TMPDIR|(WAYLAND_)?DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS)$|_(SOCK|PID|TTY)$/i

/** For `Driver.credentials`: the home with its login, what the provider's settings pass, and what the product reads. */
export function credentialsOf(program: Program, product: Product, context: Context): unknown {
  const passEnv = [...(product.loginVariables ?? []), ...program.passEnv]
  const env = childEnvironment(leastRights({ context }), { passEnv, env: program.env })
  const counts = (name: string): boolean =>
    passEnv.includes(name) || Object.hasOwn(program.env ?? {}, name) || (product.accountVariables?.test(name) ?? false)
  const names = Object.keys(env).filter((name) => counts(name) && !HOST_SESSION.test(name) && !PASSING.test(name))
  return [homeOf(env), names.sort().map((name) => [name, env[name]])]
}
